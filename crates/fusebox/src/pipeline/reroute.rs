use std::future::poll_fn;
use std::task::Poll;

use smallvec::SmallVec;

use super::builder::Part;
use super::machine::Wait;
use super::{Pipeline, Run};

/// For attempts that can each go to another of several dependencies.
impl Run<Pipeline> {
    /// Waits out a retry's backoff, so that the choice for the next attempt can be made late.
    pub async fn back_off(&mut self) {
        // A backoff ends in no refusal.
        _ = poll_fn(|cx| match self.machine.wait {
            Some((Wait::Backoff, _)) => self.machine.poll_wait(cx),
            _ => Poll::Ready(Ok(())),
        })
        .await;
    }

    /// Sends the next attempt through `other`, which must differ in its breaker alone. Returns
    /// whether it could, which it cannot if the breaker is outside the retry.
    pub fn reroute(&mut self, other: Pipeline) -> bool {
        let shape = |it: &Pipeline| {
            it.0.parts
                .iter()
                .map(Part::kind)
                .collect::<SmallVec<[_; 6]>>()
        };
        let can = self.machine.ticket.is_none() && shape(&other) == shape(&self.machine.stages);
        if can {
            self.machine.stages = other;
        }
        can
    }

    /// The pipeline that it is passing through.
    pub fn pipeline(&self) -> &Pipeline {
        &self.machine.stages
    }
}
