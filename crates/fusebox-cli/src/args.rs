use std::path::PathBuf;

use clap::{ArgGroup, Parser, Subcommand};
use clap_complete::Shell;
use fusebox_config::Loader;
use reqwest::Url;

/// Circuit breakers for any service: fail fast, keep responding, recover by itself.
#[derive(Debug, Parser)]
#[command(name = "fusebox", version)]
#[command(
    after_help = "Examples:\n  fusebox demo\n  fusebox run --upstream http://127.0.0.1:8080\n  fusebox check application.yml"
)]
pub(crate) struct Args {
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Watch Fusebox carry a service through an outage
    #[command(after_help = "Examples:\n  fusebox demo\n  fusebox demo queue --once")]
    Demo {
        #[arg(value_enum, default_value = "page")]
        story: Story,
        /// Use free ports, show one outage, and exit
        #[arg(long)]
        once: bool,
    },
    /// Run the routes and consumers of configuration files, or guard one upstream
    #[command(after_help = "Examples:\n  fusebox run application.yml routes.yml\n  \
                            fusebox run --upstream http://127.0.0.1:8080")]
    Run(RunArgs),
    /// Show the effective settings, where each came from, and what looks wrong
    #[command(
        after_help = "Examples:\n  fusebox check application.yml\n  fusebox check application.yml --profile prod --strict"
    )]
    Check(CheckArgs),
    /// Show the breakers and consumers of a running Fusebox
    #[command(after_help = "Examples:\n  fusebox status --watch\n  \
                            FUSEBOX_ADMIN_TOKEN=… fusebox status --admin 10.0.0.7:8099 --json")]
    Status(StatusArgs),
    /// Override a breaker of a running Fusebox
    #[command(
        after_help = "Examples:\n  fusebox breaker inventory open\n  fusebox breaker inventory close"
    )]
    Breaker(BreakerArgs),
    /// List, show, replay or drop the dead letters of a running Fusebox's consumer
    #[command(after_help = "Examples:\n  fusebox dead-letters list orders\n  \
                            fusebox dead-letters list orders --held\n  \
                            fusebox dead-letters show orders 17\n  \
                            fusebox dead-letters replay orders --all")]
    DeadLetters(DeadLettersArgs),
    /// Print a shell's completions for this command
    #[command(
        after_help = "Example:\n  fusebox completions fish > ~/.config/fish/completions/fusebox.fish"
    )]
    Completions { shell: Shell },
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub(crate) enum Story {
    /// A home page keeps responding while its recommendation service dies and comes back
    Page,
    /// A queue of orders waits while its endpoint is down, and loses none
    Queue,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Sources {
    /// YAML, .properties or JSON files; later ones override earlier ones
    #[arg(value_name = "FILE")]
    pub(crate) files: Vec<PathBuf>,
    /// The Spring profiles to make active
    #[arg(long, value_name = "P", value_delimiter = ',')]
    profile: Vec<String>,
}

impl Sources {
    /// Returns a loader with the profiles and the files.
    pub(crate) fn loader(&self) -> Loader {
        self.files.iter().fold(self.profiles(), Loader::file)
    }

    fn profiles(&self) -> Loader {
        self.profile.iter().fold(Loader::new(), Loader::profile)
    }
}

#[derive(Debug, clap::Args)]
#[command(mut_arg("files", |files| files.required(true)))]
pub(crate) struct CheckArgs {
    #[command(flatten)]
    pub(crate) sources: Sources,
    /// Print the report as JSON
    #[arg(long)]
    pub(crate) json: bool,
    /// Fail on warnings too
    #[arg(long)]
    pub(crate) strict: bool,
}

#[derive(Debug, clap::Args)]
#[command(group = ArgGroup::new("routes").required(true).args(["files", "upstream"]))]
pub(crate) struct RunArgs {
    #[command(flatten)]
    pub(crate) sources: Sources,
    /// Guard this one upstream, with no file
    #[arg(long, value_name = "URL")]
    upstream: Option<String>,
    /// Where to serve the routes [default: 127.0.0.1:8090]
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    /// Where to serve the admin API [default: 127.0.0.1:8099]
    #[arg(long, value_name = "ADDR")]
    admin: Option<String>,
    /// The form of the log [default: text]
    #[arg(long, value_name = "FORMAT", value_parser = ["text", "json"])]
    log_format: Option<String>,
}

impl RunArgs {
    /// Returns a loader with the profiles and the options, but without the files.
    pub(crate) fn loader(&self) -> Loader {
        let options = [
            (
                "--upstream",
                "fusebox.routes.upstream.upstream",
                &self.upstream,
            ),
            ("--listen", "fusebox.listen", &self.listen),
            ("--admin", "fusebox.admin.listen", &self.admin),
            ("--log-format", "fusebox.log.format", &self.log_format),
        ];
        let mut loader = self.sources.profiles();
        for (option, key, value) in options {
            if let Some(value) = value {
                loader = loader.set(option, key, value);
            }
        }
        loader
    }
}

#[derive(Debug, clap::Args)]
pub(crate) struct Remote {
    /// Its admin port, as an address or a URL; a token is read from `FUSEBOX_ADMIN_TOKEN`
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8099", value_parser = admin_url)]
    pub(crate) admin: Url,
}

fn path_segment(text: &str) -> Result<String, &'static str> {
    match text {
        "" => Err("the name is empty"),
        "." | ".." => Err("a URL cannot hold this name; choose another"),
        name => Ok(name.into()),
    }
}

fn admin_url(text: &str) -> Result<Url, &'static str> {
    let url = if text.contains("://") {
        text.parse()
    } else {
        format!("http://{text}").parse()
    };
    // A bare port would be read as an IP address.
    url.ok()
        .filter(|url: &Url| {
            matches!(url.scheme(), "http" | "https") && text.parse::<u32>().is_err()
        })
        .ok_or("expected an address such as `127.0.0.1:8099`, or a URL")
}

#[derive(Debug, clap::Args)]
pub(crate) struct StatusArgs {
    #[command(flatten)]
    pub(crate) remote: Remote,
    /// Print everything as JSON, on one line
    #[arg(long)]
    pub(crate) json: bool,
    /// Refresh each second
    #[arg(long)]
    pub(crate) watch: bool,
}

#[derive(Debug, clap::Args)]
pub(crate) struct BreakerArgs {
    /// The breaker's name
    #[arg(value_parser = path_segment)]
    pub(crate) name: String,
    #[arg(value_enum, value_name = "ACTION")]
    pub(crate) action: Override,
    #[command(flatten)]
    pub(crate) remote: Remote,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub(crate) enum Override {
    /// Refuse every call, until `close` or `reset`
    Open,
    /// Pass calls, and start with an empty window
    Close,
    /// Pass every call and record none, until `close` or `reset`
    Disable,
    /// As `close`, and report a reset event
    Reset,
}

#[derive(Debug, clap::Args)]
pub(crate) struct DeadLettersArgs {
    #[arg(value_enum)]
    pub(crate) action: Action,
    /// The consumer's name
    #[arg(value_parser = path_segment)]
    pub(crate) consumer: String,
    /// The letters' ids, as `list` shows them
    #[arg(value_name = "ID")]
    pub(crate) ids: Vec<String>,
    /// Take every letter that this consumer wrote
    #[arg(long, conflicts_with = "ids")]
    pub(crate) all: bool,
    /// List the messages that are held, and are not dead letters yet
    #[arg(long, conflicts_with = "ids")]
    pub(crate) held: bool,
    /// Print one line of JSON for each letter
    #[arg(long)]
    pub(crate) json: bool,
    #[command(flatten)]
    pub(crate) remote: Remote,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Action {
    /// Show one line for each dead letter
    List,
    /// Show their headers and bodies
    Show,
    /// Deliver each to the endpoint, and remove those that it accepts
    Replay,
    /// Remove them for good
    Drop,
}
