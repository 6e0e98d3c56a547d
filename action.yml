name: flawbench
description: Gate an AI reviewer, test its checklist and review a pull request, with replies cached between runs.

inputs:
  model:
    description: The reviewer's model, as `--model` takes it.
    required: true
  lens:
    description: The reviewer's prompt, as `--lens` takes it.
    default: default
  bench:
    description: The bench directory.
    default: bench
  steps:
    description: Which of `gate`, `checklist` and `review` to run, separated by spaces.
    default: gate review
  budget:
    description: The most that each command may spend, in dollars.
    default: "5"
  base:
    description: The revision that `review` compares with. Without one, as on a push, `review` is skipped.
    default: ${{ github.event.pull_request.base.sha }}
  sarif:
    description: The file that the findings of `review` are written to.
    default: review.sarif

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v7
      with:
        python-version: "3.14"
        update-environment: false

    - name: Install flawbench
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -m venv "$RUNNER_TEMP/flawbench"
        "$RUNNER_TEMP/flawbench/bin/pip" install -q -c "$GITHUB_ACTION_PATH/constraints.txt" "$GITHUB_ACTION_PATH"

    - name: Restore cached replies
      id: cache
      uses: actions/cache/restore@v6
      with:
        path: ${{ inputs.bench }}/runs
        key: flawbench-${{ github.job }}-${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: flawbench-${{ github.job }}-

    - name: Merge the committed replies that the cache overwrote
      id: merge
      shell: bash
      working-directory: ${{ inputs.bench }}
      run: |
        git ls-files -z 'runs/*.jsonl' | while IFS= read -r -d '' file; do
          git show "HEAD:./$file" | awk '!seen[$0]++' - "$file" > "$file.merged"
          mv "$file.merged" "$file"
        done

    - name: Run flawbench
      id: commands
      shell: bash
      env:
        MODEL: ${{ inputs.model }}
        LENS: ${{ inputs.lens }}
        BENCH: ${{ inputs.bench }}
        STEPS: ${{ inputs.steps }}
        BUDGET: ${{ inputs.budget }}
        BASE: ${{ inputs.base }}
        SARIF: ${{ inputs.sarif }}
      run: |
        # Every step runs even after one fails, and the first failure gives the exit code.
        exit_code=0
        run_flawbench() {
          local code=0
          "$RUNNER_TEMP/flawbench/bin/flawbench" -C "$BENCH" "$@" --model "$MODEL" --lens "$LENS" || code=$?
          if [ "$exit_code" = 0 ]; then exit_code=$code; fi
        }
        read -ra steps <<< "$STEPS"
        for step in "${steps[@]}"; do
          case $step in
            gate)
              run_flawbench run --budget "$BUDGET"
              run_flawbench gate --format markdown >> "$GITHUB_STEP_SUMMARY"
              ;;
            checklist)
              run_flawbench checklist --budget "$BUDGET" --format markdown >> "$GITHUB_STEP_SUMMARY"
              ;;
            review)
              if [ -z "$BASE" ]; then continue; fi
              run_flawbench review --diff "$BASE" --budget "$BUDGET" --format markdown >> "$GITHUB_STEP_SUMMARY"
              # Replays the stored replies. The zero budget keeps a failed request from being sent again.
              run_flawbench review --diff "$BASE" --budget 0 --format sarif --output "$SARIF"
              ;;
            *)
              echo "steps must name gate, checklist or review; got $step." >&2
              exit 2
              ;;
          esac
        done
        exit "$exit_code"

    # After a failure too: otherwise "Re-run jobs" would draw a new sample.
    - name: Save the replies
      if: always() && steps.cache.outcome == 'success'
      uses: actions/cache/save@v6
      with:
        path: ${{ inputs.bench }}/runs
        key: ${{ steps.cache.outputs.cache-primary-key }}
