//! Hands out ports from a fixed range on expiring leases.
//! Times are milliseconds on a monotonic clock supplied by the caller.

use std::collections::BTreeMap;

/// The longest lease that is granted at a time: ten minutes.
pub const MAX_TTL_MS: u64 = 10 * 60 * 1000;

#[derive(Debug, PartialEq, Eq)]
pub enum Error {
    EmptyRange,
    Exhausted,
    NotLeased,
    NotOwner,
}

struct Lease {
    owner: String,
    expires_at: u64,
}

impl Lease {
    /// A lease is live up to, but not including, its expiry time.
    fn is_live(&self, now: u64) -> bool {
        now < self.expires_at
    }
}

pub struct Pool {
    first: u16,
    last: u16,
    leases: BTreeMap<u16, Lease>,
}

fn deadline(now: u64, ttl_ms: u64) -> u64 {
    now.saturating_add(ttl_ms.min(MAX_TTL_MS))
}

impl Pool {
    /// Makes a pool of the ports from `first` to `last`, both included.
    pub fn new(first: u16, last: u16) -> Result<Self, Error> {
        if first > last {
            return Err(Error::EmptyRange);
        }
        Ok(Pool { first, last, leases: BTreeMap::new() })
    }

    /// The number of ports in the pool, leased or not.
    pub fn capacity(&self) -> usize {
        usize::from(self.last - self.first) + 1
    }

    /// The number of ports that have no live lease.
    pub fn available(&self, now: u64) -> usize {
        let live = self.leases.values().filter(|l| l.is_live(now)).count();
        self.capacity() - live
    }

    /// Leases the lowest free port. `ttl_ms` is capped at `MAX_TTL_MS`.
    pub fn acquire(&mut self, owner: &str, now: u64, ttl_ms: u64) -> Result<u16, Error> {
        self.sweep(now);
        let port = (self.first..=self.last)
            .find(|p| !self.leases.contains_key(p))
            .ok_or(Error::Exhausted)?;
        let lease = Lease { owner: owner.to_owned(), expires_at: deadline(now, ttl_ms) };
        self.leases.insert(port, lease);
        Ok(port)
    }

    /// Extends the owner's live lease and returns its expiry time.
    /// Renewing never shortens a lease.
    pub fn renew(&mut self, port: u16, owner: &str, now: u64, ttl_ms: u64) -> Result<u64, Error> {
        let lease = self.held_by(port, owner, now)?;
        lease.expires_at = lease.expires_at.max(deadline(now, ttl_ms));
        Ok(lease.expires_at)
    }

    /// Gives a port back early. Only its owner may do so.
    pub fn release(&mut self, port: u16, owner: &str, now: u64) -> Result<(), Error> {
        self.held_by(port, owner, now)?;
        self.leases.remove(&port);
        Ok(())
    }

    /// Drops expired leases and returns how many there were.
    pub fn sweep(&mut self, now: u64) -> usize {
        let before = self.leases.len();
        self.leases.retain(|_, lease| lease.is_live(now));
        before - self.leases.len()
    }

    fn held_by(&mut self, port: u16, owner: &str, now: u64) -> Result<&mut Lease, Error> {
        match self.leases.get_mut(&port) {
            Some(lease) if !lease.is_live(now) => Err(Error::NotLeased),
            Some(lease) if lease.owner != owner => Err(Error::NotOwner),
            Some(lease) => Ok(lease),
            None => Err(Error::NotLeased),
        }
    }
}
