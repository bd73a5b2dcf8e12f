//! The queue consumers of a configuration, each in a task of its own.

use std::collections::BTreeMap;
use std::time::Duration;

use fusebox::{Breaker, Names, PatternKind, Pipeline, Registry};
use fusebox_config::{Config, Consumer, Protocol, QueueSource};
use fusebox_queue::dead_letters::DeadLetterQueue;
use fusebox_queue::http::Endpoint;
use fusebox_queue::{
    MAX_ATTEMPT_TIME, Monitor, Source, SourceError, Subscriber, anypoint, nats, rabbitmq,
};
use http::uri::PathAndQuery;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tracing::Instrument;

use crate::certificates::Certificates;
use crate::dead_letters::{Directory, Entry, Passes};
use crate::error::Error;

const KIND: &str = "consumer";

/// How long a consumer waits for its endpoint at first, so that a deploy does not begin with a trip.
const START_WAIT: Duration = Duration::from_secs(10);

/// The running consumers. Dropping it tells them to stop, and does not wait for them.
#[derive(Debug)]
pub(crate) struct Consumers {
    running: BTreeMap<String, Running>,
    tasks: Tasks,
    directory: Directory,
}

/// The consumers' tasks, including those that a reload has told to stop.
#[derive(Debug)]
struct Tasks {
    watchers: JoinSet<()>,
    panics: mpsc::Sender<String>,
}

impl Tasks {
    /// Spawns a consumer's task, and reports the consumer's name if the task panics.
    fn spawn(&mut self, consumer: String, run: impl Future<Output = ()> + Send + 'static) {
        while self.watchers.try_join_next().is_some() {}
        let task = tokio::spawn(run);
        let panics = self.panics.clone();
        self.watchers.spawn(async move {
            if task.await.is_err_and(|error| error.is_panic()) {
                // The first panic shuts the sidecar down, so a full channel loses nothing.
                _ = panics.try_send(consumer);
            }
        });
    }
}

/// A running consumer. Dropping it stops its task.
#[derive(Debug)]
struct Running {
    config: Consumer,
    monitor: Monitor,
    _stop: watch::Sender<()>,
}

impl Consumers {
    /// Starts with no consumers. The name of one that panics is sent to `panics`.
    pub(crate) fn new(panics: mpsc::Sender<String>) -> Self {
        Self {
            running: BTreeMap::new(),
            tasks: Tasks {
                watchers: JoinSet::new(),
                panics,
            },
            directory: Directory::default(),
        }
    }

    /// Returns the admin port's routes for dead letters and held messages. They follow reloads.
    pub(crate) fn admin_routes(&self) -> axum::Router {
        self.directory.routes()
    }

    /// Replaces the running consumers. One whose source, endpoint and breaker are unchanged keeps
    /// running with its messages, since handing them back would cost each a delivery.
    pub(crate) fn set(
        &mut self,
        launches: Vec<Launch<'_>>,
        registry: &Registry,
    ) -> Result<(), Error> {
        let mut old = std::mem::take(&mut self.running);
        let mut entries = BTreeMap::new();
        for Launch {
            config,
            passes,
            start,
        } in launches
        {
            let pipeline = registry.pipeline_of(&Names {
                breaker: None,
                ..config.policies.as_names()
            })?;
            let running = if let Some(running) = old
                .remove(&config.name)
                .filter(|running| can_reconfigure(&running.config, config))
            {
                running.monitor.reconfigure(config.settings, pipeline);
                running
            } else {
                let breaker = registry.get(breaker_name(config))?;
                start(breaker, pipeline, &mut self.tasks)
            };
            registry.publish(KIND, &config.name, running.monitor.clone());
            entries.insert(
                config.name.clone(),
                Entry {
                    monitor: running.monitor.clone(),
                    passes,
                },
            );
            self.running.insert(config.name.clone(), running);
        }
        self.directory.set(entries);
        for name in old.keys() {
            registry.withdraw(KIND, name);
        }
        Ok(())
    }

    /// Stops the consumers. Each finishes the deliveries in flight, and hands back the rest.
    pub(crate) async fn stop(mut self) {
        self.running.clear();
        while self.tasks.watchers.join_next().await.is_some() {}
    }
}

/// Whether a running consumer can take the `new` configuration without being restarted.
fn can_reconfigure(old: &Consumer, new: &Consumer) -> bool {
    old.source == new.source
        && old.dead_letter == new.dead_letter
        && old.deliver_to == new.deliver_to
        && old.request_headers == new.request_headers
        && old.tls == new.tls
        && breaker_name(old) == breaker_name(new)
}

fn breaker_name(config: &Consumer) -> &str {
    config
        .policies
        .get(PatternKind::Breaker)
        .unwrap_or_default()
}

/// A consumer whose source is made, and has connected to nothing yet.
pub(crate) struct Launch<'c> {
    config: &'c Consumer,
    passes: Passes,
    start: Start<'c>,
}

type Start<'c> = Box<dyn FnOnce(Breaker, Pipeline, &mut Tasks) -> Running + 'c>;

impl<'c> Launch<'c> {
    pub(crate) fn new(
        config: &'c Consumer,
        all: &Config,
        certificates: &Certificates,
    ) -> Result<Self, Error> {
        let url = &config.deliver_to;
        let origin = certificates.origin(url, &config.tls, Protocol::Http1);
        let path = url.path.as_deref().and_then(|path| path.parse().ok());
        let path = path.unwrap_or(PathAndQuery::from_static("/"));
        let endpoint = Endpoint::at(origin, path, config.request_headers.clone());
        let limiter = config
            .policies
            .get(PatternKind::TimeLimiter)
            .and_then(|name| all.time_limiters.get(name));
        let time_limit = limiter.map_or(MAX_ATTEMPT_TIME, |limiter| limiter.limit);
        let dead_letter = config.dead_letter.clone();
        match config.source.clone() {
            QueueSource::Nats {
                url,
                stream,
                consumer,
                credentials_file,
            } => {
                let options = nats::Options {
                    url: url.0,
                    stream,
                    consumer,
                    dead_letter,
                    credentials_file,
                };
                Self::of(config, endpoint, time_limit, || {
                    Ok(nats::Nats::new(options.clone()))
                })
            }
            QueueSource::RabbitMq { url, queue } => {
                let options = rabbitmq::Options {
                    url: url.0,
                    queue,
                    dead_letter,
                };
                Self::of(config, endpoint, time_limit, || {
                    Ok(rabbitmq::RabbitMq::new(options.clone()))
                })
            }
            QueueSource::Anypoint {
                url,
                client_id,
                client_secret,
                queue,
                connected_app,
                fifo,
            } => {
                let connected_app = connected_app.map(|app| anypoint::ConnectedApp {
                    organization_id: app.organization_id,
                    environment_id: app.environment_id,
                    token_url: app.token_url,
                });
                let options = anypoint::Options {
                    url,
                    client_id: client_id.0,
                    client_secret: client_secret.0,
                    queue,
                    dead_letter,
                    connected_app,
                    is_fifo: fifo,
                    ..Default::default()
                };
                Self::of(config, endpoint, time_limit, || {
                    anypoint::Anypoint::new(options.clone())
                })
            }
            #[cfg(feature = "kafka")]
            QueueSource::Kafka {
                brokers,
                topic,
                group,
                properties,
            } => {
                use fusebox_queue::kafka::{Kafka, Options};
                let properties = properties
                    .into_iter()
                    .map(|(key, secret)| (key, secret.0))
                    .collect();
                let options = Options {
                    brokers,
                    topic,
                    group,
                    dead_letter,
                    properties,
                };
                Self::of(config, endpoint, time_limit, || Kafka::new(options.clone()))
            }
            #[cfg(not(feature = "kafka"))]
            QueueSource::Kafka { .. } => Err(Error::NoKafka),
        }
    }

    /// Makes one source for the subscriber, and one to read dead letters with.
    fn of<S: Source + DeadLetterQueue + 'static>(
        config: &'c Consumer,
        endpoint: Endpoint,
        time_limit: Duration,
        new_source: impl Fn() -> Result<S, SourceError>,
    ) -> Result<Self, Error> {
        let new_source = || {
            new_source().map_err(|error| Error::Source {
                consumer: config.name.clone(),
                error,
            })
        };
        let passes = Passes::new(&config.name, new_source()?, endpoint.clone(), time_limit);
        let source = new_source()?;
        let start: Start<'c> = Box::new(|breaker, pipeline, tasks| {
            let subscriber = Subscriber::new(source, breaker).name(&config.name);
            let subscriber = subscriber.settings(config.settings).pipeline(pipeline);
            Running::start(config, endpoint, subscriber, tasks)
        });
        Ok(Self {
            config,
            passes,
            start,
        })
    }
}

impl Running {
    fn start(
        config: &Consumer,
        endpoint: Endpoint,
        subscriber: Subscriber<impl Source + 'static>,
        tasks: &mut Tasks,
    ) -> Self {
        let url = &config.deliver_to;
        let (stop, mut stopped) = watch::channel(());
        let monitor = subscriber.monitor();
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
                .run(endpoint, async move {
                    stopped.changed().await.unwrap_or_default()
                })
                .await;
        };
        tasks.spawn(config.name.clone(), run.instrument(span));
        Self {
            config: config.clone(),
            monitor,
            _stop: stop,
        }
    }
}
