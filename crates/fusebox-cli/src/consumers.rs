//! The queue consumers of a configuration, each in a task of its own.

use std::collections::BTreeMap;
use std::time::Duration;

use fusebox::{Breaker, Names, Pipeline, Registry};
use fusebox_config::{Consumer, Protocol, QueueSource};
use fusebox_queue::http::Endpoint;
use fusebox_queue::{Monitor, Settings, Source, Subscriber, anypoint, nats, rabbitmq};
use fusebox_upstream::Origin;
use http::uri::PathAndQuery;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tracing::Instrument;

use crate::certificates::Certificates;
use crate::error::Error;

const KIND: &str = "consumer";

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
    /// One that keeps its source, endpoint and breaker keeps its messages too, since handing them
    /// back would cost each a delivery.
    pub(crate) fn set(
        &mut self,
        launches: Vec<Launch<'_>>,
        registry: &Registry,
    ) -> Result<(), Error> {
        while self.tasks.try_join_next().is_some() {}
        let mut old = std::mem::take(&mut self.running);
        for Launch { config, start } in launches {
            let pipeline =
                registry.pipeline_of(&Names { breaker: None, ..config.policies.as_names() })?;
            let running = if let Some(running) =
                old.remove(&config.name).filter(|it| is_same_link(&it.config, config))
            {
                running.monitor.reconfigure(settings(config), pipeline);
                running
            } else {
                let breaker =
                    registry.get(config.policies.breaker.as_deref().unwrap_or_default())?;
                start(breaker, pipeline, &mut self.tasks)
            };
            registry.publish(KIND, &config.name, running.monitor.clone());
            self.running.insert(config.name.clone(), running);
        }
        for name in old.keys() {
            registry.withdraw(KIND, name);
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
    (&old.source, &old.dead_letter) == (&new.source, &new.dead_letter)
        && (&old.deliver_to, &old.request_headers) == (&new.deliver_to, &new.request_headers)
        && (&old.tls, &old.policies.breaker) == (&new.tls, &new.policies.breaker)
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

/// A consumer whose source is made, and has connected to nothing yet.
pub(crate) struct Launch<'c> {
    config: &'c Consumer,
    start: Start<'c>,
}

type Start<'c> = Box<dyn FnOnce(Breaker, Pipeline, &mut JoinSet<()>) -> Running + 'c>;

impl<'c> Launch<'c> {
    pub(crate) fn new(config: &'c Consumer, certificates: &Certificates) -> Result<Self, Error> {
        let origin = certificates.origin(&config.deliver_to, &config.tls, Protocol::Http1);
        let dead_letter = config.dead_letter.clone();
        let invalid = |error| Error::Source { consumer: config.name.clone(), error };
        Ok(match config.source.clone() {
            QueueSource::Nats { url, stream, consumer, credentials_file } => {
                let options =
                    nats::Options { url: url.0, stream, consumer, dead_letter, credentials_file };
                Self::of(config, origin, nats::Nats::new(options))
            }
            QueueSource::RabbitMq { url, queue } => Self::of(
                config,
                origin,
                rabbitmq::RabbitMq::new(rabbitmq::Options { url: url.0, queue, dead_letter }),
            ),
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
                Self::of(config, origin, anypoint::Anypoint::new(options).map_err(invalid)?)
            }
            #[cfg(feature = "kafka")]
            QueueSource::Kafka { brokers, topic, group, properties } => {
                use fusebox_queue::kafka::{Kafka, Options};
                let properties = properties.into_iter().map(|(key, it)| (key, it.0)).collect();
                let options = Options { brokers, topic, group, dead_letter, properties };
                Self::of(config, origin, Kafka::new(options).map_err(invalid)?)
            }
            #[cfg(not(feature = "kafka"))]
            QueueSource::Kafka { .. } => return Err(Error::NoKafka),
        })
    }

    fn of(config: &'c Consumer, origin: Origin, source: impl Source + 'static) -> Self {
        let start: Start<'c> = Box::new(|breaker, pipeline, tasks| {
            let subscriber = Subscriber::new(source, breaker).settings(settings(config));
            Running::start(config, origin, subscriber.pipeline(pipeline), tasks)
        });
        Self { config, start }
    }
}

impl Running {
    fn start(
        config: &Consumer,
        origin: Origin,
        subscriber: Subscriber<impl Source + 'static>,
        tasks: &mut JoinSet<()>,
    ) -> Self {
        let url = &config.deliver_to;
        let path = url
            .path
            .as_deref()
            .and_then(|it| it.parse().ok())
            .unwrap_or(PathAndQuery::from_static("/"));
        let endpoint = Endpoint::at(origin, path, config.request_headers.clone());
        let ((stop, mut stopped), monitor) = (watch::channel(()), subscriber.monitor());
        let span = tracing::info_span!("queue", consumer = config.name);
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
        tasks.spawn(async {
            if task.await.is_err_and(|it| it.is_panic()) {
                std::process::exit(1);
            }
        });
        Self { config: config.clone(), monitor, _stop: stop }
    }
}
