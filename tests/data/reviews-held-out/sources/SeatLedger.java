package org.example.boxoffice;

import java.time.Clock;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/** Holds and sales for one performance. Seats are numbered 1 to capacity. Thread-safe. */
public final class SeatLedger {
    /** A hold lapses ten minutes after it is placed. */
    private static final Duration HOLD_TIME = Duration.ofMinutes(10);

    private record Hold(String customer, Instant expires) {}

    private final int capacity;
    private final int priceCents;
    private final Clock clock;
    private final Map<Integer, Hold> holds = new HashMap<>();
    private final Map<Integer, String> sold = new HashMap<>();

    public SeatLedger(int capacity, int priceCents, Clock clock) {
        if (capacity <= 0 || priceCents < 0) {
            throw new IllegalArgumentException("capacity must be positive and price not negative");
        }
        this.capacity = capacity;
        this.priceCents = priceCents;
        this.clock = Objects.requireNonNull(clock);
    }

    /** Holds a seat for a customer. Returns false if it is already held or sold. */
    public synchronized boolean hold(int seat, String customer) {
        Objects.requireNonNull(customer);
        checkSeat(seat);
        dropExpired();
        if (sold.containsKey(seat) || holds.containsKey(seat)) {
            return false;
        }
        holds.put(seat, new Hold(customer, clock.instant().plus(HOLD_TIME)));
        return true;
    }

    /** Turns the customer's own live hold into a sale. Returns false if there is none. */
    public synchronized boolean confirm(int seat, String customer) {
        checkSeat(seat);
        dropExpired();
        Hold current = holds.get(seat);
        if (current == null) {
            return false;
        }
        if (!current.customer().equals(customer)) {
            return false;
        }
        holds.remove(seat);
        sold.put(seat, customer);
        return true;
    }

    /** Returns every seat that is neither held nor sold, in ascending order. */
    public synchronized List<Integer> available() {
        dropExpired();
        List<Integer> free = new ArrayList<>();
        for (int i = 0; i < capacity; i++) {
            int seat = i + 1;
            if (!sold.containsKey(seat) && !holds.containsKey(seat)) {
                free.add(seat);
            }
        }
        return free;
    }

    /** Returns the takings so far, in cents. */
    public synchronized long revenueCents() {
        return (long) sold.size() * priceCents;
    }

    /** Returns the share of seats sold, from 0.0 to 1.0. */
    public synchronized double occupancy() {
        return (double) sold.size() / capacity;
    }

    private void dropExpired() {
        Instant now = clock.instant();
        holds.values().removeIf(h -> !h.expires().isAfter(now));
    }

    private void checkSeat(int seat) {
        if (seat < 1 || seat > capacity) {
            throw new IllegalArgumentException("no such seat: " + seat);
        }
    }
}
