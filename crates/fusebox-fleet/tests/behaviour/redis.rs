use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

/// A `redis-server` on a free port, in a temporary folder.
pub(crate) struct Redis {
    pub(crate) port: u16,
    pub(crate) folder: TempDir,
    process: Option<Child>,
}

pub(crate) fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port()
}

impl Redis {
    pub(crate) fn start() -> Self {
        Self::with("", &[])
    }

    /// Starts a server with more configuration, in which `PORT` stands for its port.
    pub(crate) fn with(config: &str, args: &[&str]) -> Self {
        let mut redis = Self {
            port: free_port(),
            folder: TempDir::new().unwrap(),
            process: None,
        };
        let config =
            format!("bind 127.0.0.1\nport PORT\n{config}").replace("PORT", &redis.port.to_string());
        std::fs::write(redis.folder.path().join("redis.conf"), config).unwrap();
        redis.restart(args);
        redis
    }

    /// Starts the server again, with none of the data that it had.
    pub(crate) fn restart(&mut self, args: &[&str]) {
        self.kill();
        let mut command = Command::new("redis-server");
        command
            .current_dir(&self.folder)
            .arg("redis.conf")
            .args(args)
            .stdout(Stdio::null());
        self.process = Some(command.spawn().expect("run `apt-get install redis-server`"));
        let started = Instant::now();
        while TcpStream::connect(("127.0.0.1", self.port)).is_err() {
            assert!(
                started.elapsed() < Duration::from_secs(20),
                "redis-server did not start"
            );
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    pub(crate) fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            _ = process.kill().and_then(|()| process.wait());
        }
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(self.process.as_ref().unwrap()), signal).unwrap();
    }

    pub(crate) fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    /// Runs a command, and returns what `redis-cli` prints.
    pub(crate) fn cli(&self, args: &[&str]) -> String {
        let output = Command::new("redis-cli")
            .args(["-p", &self.port.to_string()])
            .args(args)
            .output();
        String::from_utf8_lossy(&output.unwrap().stdout)
            .trim()
            .into()
    }
}

impl Drop for Redis {
    fn drop(&mut self) {
        self.kill();
    }
}
