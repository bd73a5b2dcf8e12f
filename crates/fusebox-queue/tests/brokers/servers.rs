//! Brokers on free loopback ports, in temporary folders.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::TempDir;

pub(crate) struct Server {
    pub(crate) port: u16,
    command: Command,
    process: Option<Process>,
    _helper: Option<Process>,
    _folder: TempDir,
}

/// A broker's process. It leads a process group, all of which ends with it.
struct Process(Child);

impl Process {
    fn start(command: &mut Command) -> Self {
        let child = command
            .process_group(0)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
        Self(child.unwrap_or_else(|error| {
            panic!("{command:?}: {error}; `scripts/test` installs the servers")
        }))
    }

    fn signal(&self, signal: Signal) {
        _ = kill_process_group(Pid::from_child(&self.0), signal);
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
        _ = self.0.wait();
    }
}

fn free_ports<const N: usize>() -> [u16; N] {
    [(); N]
        .map(|()| TcpListener::bind("127.0.0.1:0").unwrap())
        .map(|listener| listener.local_addr().unwrap().port())
}

/// A release of RabbitMQ. `scripts/test` installs both.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Release {
    V3,
    V4,
}

impl Release {
    /// Returns the folders of the release's scripts and of its Erlang. The wrappers on the path
    /// will not do, since they switch to the system's own user and folders.
    fn folders(self) -> (PathBuf, PathBuf) {
        match self {
            Self::V3 => ("/usr/lib/rabbitmq/bin".into(), "/usr/bin".into()),
            Self::V4 => {
                let prefix = std::env::home_dir()
                    .unwrap()
                    .join(".cache/fusebox/rabbitmq-4.2.5");
                (prefix.join("lib/rabbitmq/sbin"), prefix.join("bin"))
            }
        }
    }
}

impl Server {
    pub(crate) fn nats(options: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let [port] = free_ports();
        let mut command = Command::new("nats-server");
        command.env(
            "PATH",
            format!("{}:/usr/sbin", std::env::var("PATH").unwrap()),
        );
        command
            .args(["-a", "127.0.0.1", "-p", &port.to_string(), "-js", "-sd"])
            .arg(folder.path());
        command.args(options);
        Self {
            port,
            command,
            process: None,
            _helper: None,
            _folder: folder,
        }
    }

    /// `settings` are lines of `rabbitmq.conf`.
    pub(crate) fn rabbitmq(release: Release, settings: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let [port, epmd_port, node_port] = free_ports();
        let home = folder.path();
        let epmd_port = epmd_port.to_string();
        let (scripts, erlang) = release.folders();
        let mut epmd = Command::new(erlang.join("epmd"));
        let epmd = Process::start(epmd.args(["-address", "127.0.0.1", "-port", &epmd_port]));
        let config = format!("listeners.tcp.1 = 127.0.0.1:{port}\n{settings}\n");
        fs::write(home.join("r.conf"), config).unwrap();
        fs::write(home.join("plugins"), "[].").unwrap();
        let on_loopback = "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}";
        let mut command = Command::new(scripts.join("rabbitmq-server"));
        command
            .current_dir(home)
            .envs(["HOME", "RABBITMQ_MNESIA_BASE", "RABBITMQ_LOG_BASE"].map(|name| (name, home)))
            .env("RABBITMQ_CONFIG_FILE", home.join("r.conf"))
            .env("RABBITMQ_ENABLED_PLUGINS_FILE", home.join("plugins"))
            .env("RABBITMQ_DIST_PORT", node_port.to_string())
            .env("RABBITMQ_NODENAME", "test@localhost")
            .env("ERL_EPMD_PORT", epmd_port)
            .env("ERL_EPMD_ADDRESS", "127.0.0.1")
            .env(
                "PATH",
                format!("{}:{}", erlang.display(), std::env::var("PATH").unwrap()),
            )
            .env("RABBITMQ_CTL_ERL_ARGS", on_loopback)
            // The tick is how often `consumer_timeout` is checked.
            .env(
                "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS",
                format!("{on_loopback} -rabbit channel_tick_interval 200"),
            );
        Self {
            port,
            command,
            process: None,
            _helper: Some(epmd),
            _folder: folder,
        }
    }

    /// Runs `rabbitmqctl` against this RabbitMQ.
    pub(crate) async fn rabbitmqctl(&self, args: &[&str]) {
        let mut ctl =
            Command::new(PathBuf::from(self.command.get_program()).with_file_name("rabbitmqctl"));
        ctl.envs(
            self.command
                .get_envs()
                .map(|(name, value)| (name, value.unwrap())),
        )
        .args(args);
        let output = tokio::task::spawn_blocking(move || ctl.output())
            .await
            .unwrap()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
    }

    /// Stops the server if it runs, and starts it with the data that it had.
    pub(crate) async fn start(&mut self) {
        self.stop().await;
        let process = self.process.insert(Process::start(&mut self.command));
        let deadline = Instant::now() + Duration::from_secs(120);
        while TcpStream::connect(("127.0.0.1", self.port)).is_err() {
            assert!(
                process.0.try_wait().unwrap().is_none() && Instant::now() < deadline,
                "{:?} did not start",
                self.command
            );
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    pub(crate) async fn stop(&mut self) {
        let Some(mut process) = self.process.take() else {
            return;
        };
        _ = rustix::process::kill_process(Pid::from_child(&process.0), Signal::TERM);
        while process.0.try_wait().unwrap().is_none() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }
}
