// Package gauge reads river levels from a gauging station.
package gauge

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
)

const maxLines = 100_000

// Fetch downloads the levels that a station publishes at url, which comes
// from the operator's own configuration. The client must not be nil, and its
// Timeout bounds the download.
func Fetch(ctx context.Context, client *http.Client, url string) ([]int32, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, fmt.Errorf("build request: %w", err)
	}
	resp, err := client.Do(req)
	if err != nil {
		return nil, fmt.Errorf("fetch levels: %w", err)
	}
	defer resp.Body.Close()

	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("fetch levels: status %s", resp.Status)
	}
	return Parse(resp.Body)
}

// Parse reads one level a line, in whole millimetres, and skips blank lines.
// It returns every level or an error, never part of the series.
func Parse(r io.Reader) ([]int32, error) {
	var levels []int32
	scanner := bufio.NewScanner(r)
	for line := 1; scanner.Scan(); line++ {
		if line > maxLines {
			return nil, fmt.Errorf("more than %d lines", maxLines)
		}
		text := strings.TrimSpace(scanner.Text())
		if text == "" {
			continue
		}
		level, err := strconv.ParseInt(text, 10, 32)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", line, err)
		}
		levels = append(levels, int32(level))
	}
	if err := scanner.Err(); err != nil {
		return nil, fmt.Errorf("read levels: %w", err)
	}
	return levels, nil
}

// MovingMean returns the mean of every run of width consecutive levels, in
// order. With fewer than width levels there are no runs.
func MovingMean(levels []int32, width int) ([]float64, error) {
	if width < 1 {
		return nil, fmt.Errorf("width must be at least 1, got %d", width)
	}
	var means []float64
	var sum int64
	for i, level := range levels {
		sum += int64(level)
		if i >= width {
			sum -= int64(levels[i-width])
		}
		if i >= width-1 {
			means = append(means, float64(sum)/float64(width))
		}
	}
	return means, nil
}
