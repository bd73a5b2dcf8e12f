//! Brokers on free loopback ports, in temporary folders.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::os::unix::process::CommandExt;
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

/// It leads a process group, all of which ends with it.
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
            panic!("{command:?}: {error}; run `apt-get install nats-server rabbitmq-server`")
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
        .map(|it| it.local_addr().unwrap().port())
}

impl Server {
    pub(crate) fn nats(options: &[&str]) -> Self {
        let (folder, [port]) = (tempfile::tempdir().unwrap(), free_ports());
        let mut command = Command::new("nats-server");
        command.env("PATH", format!("{}:/usr/sbin", std::env::var("PATH").unwrap()));
        command.args(["-a", "127.0.0.1", "-p", &port.to_string(), "-js", "-sd"]).arg(folder.path());
        command.args(options);
        Self { port, command, process: None, _helper: None, _folder: folder }
    }

    /// `settings` are arguments for Erlang.
    pub(crate) fn rabbitmq(settings: &str) -> Self {
        let (folder, [port, epmd_port, node_port]) = (tempfile::tempdir().unwrap(), free_ports());
        let (home, epmd_port) = (folder.path(), epmd_port.to_string());
        let epmd = Process::start(Command::new("epmd").args([
            "-address",
            "127.0.0.1",
            "-port",
            &epmd_port,
        ]));
        fs::write(home.join("r.conf"), format!("listeners.tcp.1 = 127.0.0.1:{port}")).unwrap();
        fs::write(home.join("plugins"), "[].").unwrap();
        // Not the wrapper on the path, which switches to the system's own user and folders.
        let mut command = Command::new("/usr/lib/rabbitmq/bin/rabbitmq-server");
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
                "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS",
                format!(
                    "-start_epmd false -kernel inet_dist_use_interface {{127,0,0,1}} {settings}"
                ),
            );
        Self { port, command, process: None, _helper: Some(epmd), _folder: folder }
    }

    /// Stops it if it runs, and starts it with the data that it had.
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
        let Some(mut process) = self.process.take() else { return };
        _ = rustix::process::kill_process(Pid::from_child(&process.0), Signal::TERM);
        while process.0.try_wait().unwrap().is_none() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }
}
