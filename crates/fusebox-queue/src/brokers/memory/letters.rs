//! Reads the dead letters of the broker in memory.

use std::collections::BTreeSet;

use super::Queue;
use crate::SourceError;
use crate::dead_letters::{DeadLetterQueue, Letter, Reader, Sealed};
use crate::source::Done;

/// Reads a [`Queue`]'s dead letters.
#[derive(Debug)]
pub struct Letters {
    queue: Queue,
    current: u64,
    last: u64,
}

impl Sealed for Queue {}
impl Sealed for Letters {}

impl DeadLetterQueue for Queue {
    type Reader = Letters;

    async fn read(&self, _: &str, _: &BTreeSet<String>) -> Result<Letters, SourceError> {
        Ok(Letters {
            queue: self.clone(),
            current: 0,
            last: self.state().last_dead_letter,
        })
    }
}

impl Reader for Letters {
    fn total(&self) -> Option<u64> {
        Some(self.queue.state().dead.len() as u64)
    }

    async fn next(&mut self) -> Result<Option<Letter>, SourceError> {
        let state = self.queue.state();
        let next = state.dead.range(self.current + 1..).next();
        Ok(next
            .filter(|(number, _)| **number <= self.last)
            .map(|(number, message)| {
                self.current = *number;
                Letter {
                    id: number.to_string(),
                    message: message.clone(),
                }
            }))
    }

    async fn remove(&mut self) -> Done {
        self.queue.state().dead.remove(&self.current);
        Ok(())
    }

    async fn close(self) -> Done {
        Ok(())
    }
}
