use fusebox::Clock;
use fusebox_queue::{Message, memory};

use crate::contract::{self, LEASE, Queue, Service};

impl Queue for memory::Queue {
    type Source = Self;

    fn source(&self) -> Self {
        self.clone()
    }

    async fn publish(&self, bodies: Vec<String>) {
        for body in bodies {
            self.publish(body, &[("Tenant", "a")]).unwrap();
        }
    }

    async fn dead_letters(&self) -> Vec<Message> {
        self.dead_letters()
    }

    async fn accept_dead_letters(&self, accepts: bool) {
        self.refuse_dead_letters(!accepts);
    }

    fn subject(&self) -> Option<&str> {
        None
    }

    /// The queue writes such a letter itself, at its delivery limit.
    async fn publish_old_letter(&self, body: &str) {
        Queue::publish(self, vec![body.into()]).await;
        for _ in 0..3 {
            let running = Service::failing(100).subscribe(self, 1);
            running.reaches(|metrics| metrics.held == 1).await;
            running.stop().await;
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_contract_holds() {
    contract::holds(async |_| memory::Queue::new(LEASE, 3, Clock::system())).await;
}
