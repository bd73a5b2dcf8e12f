//! The queue consumers of a configuration, each in a task of its own.

use std::collections::BTreeMap;
use std::time::Duration;

use fusebox::{Breaker, Names, Pipeline, Registry};
use fusebox_config::{Consumer, QueueSource};
use fusebox_queue::http::Endpoint;
use fusebox_queue::{Monitor, Settings, Source, Subscriber, anypoint, nats, rabbitmq};
use http::uri::PathAndQuery;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tracing::Instrument;

use crate::error::Error;

/// How long a consumer waits for its endpoint at first, so that a deploy does not begin with a trip.
const START_WAIT: Duration = Duration::from_secs(10);

#[derive(Debug, Default)]
pub(crate) struct Consumers {
    running: BTreeMap<String, Running>,
    tasks: JoinSet<()>,
}

/// Dropping it stops its task.
#[derive(Debug)]
struct Running {
    config: Consumer,
    monitor: Monitor,
    _stop: watch::Sender<()>,
}

impl Consumers {
    /// Refuses what [`set`](Self::set) could not start, before anything is changed.
    pub(crate) fn check(consumers: &[Consumer]) -> Result<(), Error> {
        consumers.iter().try_for_each(|consumer| with_source(consumer, None).map(drop))
    }

    /// One that keeps its source, endpoint and breaker keeps its messages too, since handing them
    /// back would cost each a delivery.
    pub(crate) fn set(&mut self, consumers: &[Consumer], registry: &Registry) -> Result<(), Error> {
        while self.tasks.try_join_next().is_some() {}
        self.running.retain(|_, old| consumers.iter().any(|new| is_same_link(&old.config, new)));
        for config in consumers {
            let names = Names { breaker: None, ..config.policies.as_names() };
            let pipeline = registry.pipeline_of(&names)?;
            if let Some(running) = self.running.get(&config.name) {
                running.monitor.reconfigure(settings(config), pipeline);
                continue;
            }
            let breaker = registry.get(config.policies.breaker.as_deref().unwrap_or_default())?;
            let launch = Launch { breaker, pipeline, tasks: &mut self.tasks };
            self.running
                .extend(with_source(config, Some(launch))?.map(|it| (config.name.clone(), it)));
        }
        Ok(())
    }

    /// Each finishes what is running, and hands back the rest.
    pub(crate) async fn stop(mut self) {
        self.running.clear();
        while self.tasks.join_next().await.is_some() {}
    }
}

fn is_same_link(old: &Consumer, new: &Consumer) -> bool {
    (&old.name, &old.source, &old.dead_letter) == (&new.name, &new.source, &new.dead_letter)
        && (&old.deliver_to, &old.request_headers) == (&new.deliver_to, &new.request_headers)
        && old.policies.breaker == new.policies.breaker
}

fn settings(config: &Consumer) -> Settings {
    Settings {
        concurrency: config.concurrency,
        retry_interval: config.retry_interval,
        max_strikes: config.max_strikes,
        max_rejected_in_a_row: config.max_rejected_in_a_row,
        max_held: config.max_held,
        max_held_bytes: config.max_held_bytes,
        give_up_after: config.give_up_after,
    }
}

/// Makes the source, which connects to nothing yet, and starts it if there is a `launch`.
fn with_source(config: &Consumer, launch: Option<Launch<'_>>) -> Result<Option<Running>, Error> {
    let dead_letter = config.dead_letter.clone();
    let invalid = |error| Error::Source { consumer: config.name.clone(), error };
    Ok(match config.source.clone() {
        QueueSource::Nats { url, stream, consumer, credentials_file } => {
            let options =
                nats::Options { url: url.0, stream, consumer, dead_letter, credentials_file };
            launch.map(|it| it.start(config, nats::Nats::new(options)))
        }
        QueueSource::RabbitMq { url, queue } => {
            let options = rabbitmq::Options { url: url.0, queue, dead_letter };
            launch.map(|it| it.start(config, rabbitmq::RabbitMq::new(options)))
        }
        QueueSource::Anypoint { url, client_id, client_secret, queue } => {
            let (client_id, client_secret) = (client_id.0, client_secret.0);
            let options = anypoint::Options {
                url,
                client_id,
                client_secret,
                queue,
                dead_letter,
                ..Default::default()
            };
            let source = anypoint::Anypoint::new(options).map_err(invalid)?;
            launch.map(|it| it.start(config, source))
        }
        #[cfg(feature = "kafka")]
        QueueSource::Kafka { brokers, topic, group, properties } => {
            use fusebox_queue::kafka::{Kafka, Options};
            let properties = properties.into_iter().map(|(key, it)| (key, it.0)).collect();
            let source = Kafka::new(Options { brokers, topic, group, dead_letter, properties })
                .map_err(invalid)?;
            launch.map(|it| it.start(config, source))
        }
        #[cfg(not(feature = "kafka"))]
        QueueSource::Kafka { .. } => return Err(Error::NoKafka),
    })
}

struct Launch<'a> {
    breaker: Breaker,
    pipeline: Pipeline,
    tasks: &'a mut JoinSet<()>,
}

impl Launch<'_> {
    fn start(self, config: &Consumer, source: impl Source + 'static) -> Running {
        let subscriber = Subscriber::new(source, self.breaker)
            .settings(settings(config))
            .pipeline(self.pipeline);
        let url = &config.deliver_to;
        let path = url
            .path
            .as_deref()
            .and_then(|it| it.parse().ok())
            .unwrap_or(PathAndQuery::from_static("/"));
        let endpoint = Endpoint::new(url.authority.clone(), path, config.request_headers.clone());
        let ((stop, mut stopped), monitor) = (watch::channel(()), subscriber.monitor());
        let span = tracing::info_span!("consumer", name = ?config.name);
        span.in_scope(|| tracing::info!("delivering to {url}"));
        let run = async move {
            tokio::select! {
                is_up = endpoint.wait_until_up(START_WAIT) => if !is_up {
                    tracing::warn!("`deliverTo` accepts no connection; starting all the same");
                },
                _ = stopped.changed() => return,
            }
            subscriber
                .run(endpoint, async move { stopped.changed().await.unwrap_or_default() })
                .await;
        };
        let task = tokio::spawn(run.instrument(span));
        // A process that looks healthy and consumes nothing is worse than one that is restarted.
        self.tasks.spawn(async {
            if task.await.is_err_and(|it| it.is_panic()) {
                std::process::exit(1);
            }
        });
        Running { config: config.clone(), monitor, _stop: stop }
    }
}
