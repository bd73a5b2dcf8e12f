//! The processes that the benchmarks start, on loopback.

#![allow(dead_code, reason = "each benchmark uses a part")]

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};
use std::{env, fs};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

/// A folder for the servers' files.
pub(crate) struct Bench(TempDir);

/// One process, stopped when dropped.
pub(crate) struct Server {
    pub(crate) address: SocketAddr,
    pub(crate) admin: SocketAddr,
    process: Child,
}

impl Bench {
    pub(crate) fn new() -> Self {
        let bench = Self(TempDir::new().unwrap());
        let identity = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
        fs::write(bench.path("cert.pem"), identity.cert.pem()).unwrap();
        fs::write(bench.path("key.pem"), identity.signing_key.serialize_pem()).unwrap();
        bench
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn start_nginx(
        &self,
        core: &str,
        options: &str,
        upstreams: &str,
        locations: &str,
    ) -> Server {
        let address = free_address();
        let name = format!("nginx-{core}.conf");
        let temp_paths = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|kind| format!("{kind}_temp_path {kind};"));
        let config = format!(
            "daemon off; master_process off; pid {name}.pid; events {{ worker_connections 4096; }}
             http {{
               access_log off; keepalive_requests 100000000; {} {upstreams}
               server {{ listen {address} {options}; {locations} }}
             }}",
            temp_paths.concat()
        );
        fs::write(self.path(&name), config).unwrap();
        self.start(
            core,
            address,
            &["nginx", "-p", ".", "-e", "stderr", "-c", &name],
        )
    }

    pub(crate) fn start_traefik(&self, core: &str, config: &str) -> Server {
        fs::write(self.path("routes.yml"), config).unwrap();
        let address = free_address();
        let server = self.start(
            core,
            address,
            &[
                "traefik",
                &format!("--entrypoints.web.address={address}"),
                "--providers.file.filename=routes.yml",
                "--serverstransport.maxidleconnsperhost=128",
                "--global.checknewversion=false",
                "--global.sendanonymoususage=false",
            ],
        );
        // Traefik listens before it has read its routes.
        sleep(Duration::from_secs(2));
        server
    }

    pub(crate) fn start_fusebox(&self, core: &str, config: &str) -> Server {
        let [address, admin] = free_addresses();
        self.configure_fusebox(address, config);
        self.run_fusebox(core, address, admin)
    }

    /// Starts a sidecar from the file that was last written for `address`.
    pub(crate) fn run_fusebox(&self, core: &str, address: SocketAddr, admin: SocketAddr) -> Server {
        let file = config_file(address);
        let ports = [format!("--listen={address}"), format!("--admin={admin}")];
        let command = [
            env!("CARGO_BIN_EXE_fusebox"),
            "run",
            &file,
            &ports[0],
            &ports[1],
        ];
        let mut server = self.start(core, address, &command);
        server.admin = admin;
        server
    }

    /// Writes the configuration of the sidecar that listens on `address`.
    pub(crate) fn configure_fusebox(&self, address: SocketAddr, config: &str) {
        fs::write(self.path(&config_file(address)), config).unwrap();
    }

    /// The standard error of every server that has listened on `address`.
    pub(crate) fn log_path(&self, address: SocketAddr) -> PathBuf {
        self.path(&format!("{}.log", address.port()))
    }

    pub(crate) fn start(&self, core: &str, address: SocketAddr, command: &[&str]) -> Server {
        let log = self.log_path(address);
        let mut taskset = Command::new("taskset");
        taskset
            .current_dir(self.0.path())
            .env("PATH", format!("{}:/usr/sbin", env::var("PATH").unwrap()))
            .args(["-c", core])
            .args(command)
            .stdout(Stdio::null())
            .stderr(
                fs::File::options()
                    .create(true)
                    .append(true)
                    .open(&log)
                    .unwrap(),
            );
        let server = Server {
            address,
            admin: address,
            process: taskset.spawn().unwrap(),
        };
        let is_up = |_| {
            sleep(Duration::from_millis(50));
            TcpStream::connect(address).is_ok()
        };
        assert!(
            (0..100).any(is_up),
            "{} did not start: {}",
            command[0],
            fs::read_to_string(log).unwrap()
        );
        server
    }
}

fn config_file(address: SocketAddr) -> String {
    format!("{}.yml", address.port())
}

pub(crate) fn free_address() -> SocketAddr {
    free_addresses::<1>()[0]
}

/// Returns free addresses. All are bound at once, or the system could give the same port twice.
fn free_addresses<const N: usize>() -> [SocketAddr; N] {
    [(); N]
        .map(|()| TcpListener::bind("127.0.0.1:0").unwrap())
        .map(|listener| listener.local_addr().unwrap())
}

impl Server {
    /// Returns the user and system time of all the process's threads.
    pub(crate) fn cpu_seconds(&self) -> f64 {
        let stat = self.proc_file("stat");
        let fields = stat.rsplit_once(')').unwrap().1.split_whitespace();
        let ticks: f64 = fields
            .skip(11)
            .take(2)
            .map(|field| field.parse::<f64>().unwrap())
            .sum();
        ticks / rustix::param::clock_ticks_per_second() as f64
    }

    pub(crate) fn resident_mb(&self) -> f64 {
        let pages: f64 = self
            .proc_file("statm")
            .split(' ')
            .nth(1)
            .unwrap()
            .parse()
            .unwrap();
        pages * rustix::param::page_size() as f64 / 1e6
    }

    pub(crate) fn descriptors(&self) -> usize {
        fs::read_dir(format!("/proc/{}/fd", self.process.id()))
            .unwrap()
            .count()
    }

    /// Sends `signal`, and returns the exit status. A process that outlasts a minute is killed.
    pub(crate) fn end(&mut self, signal: Signal) -> ExitStatus {
        kill_process(Pid::from_child(&self.process), signal).unwrap();
        let deadline = Instant::now() + Duration::from_secs(60);
        while self.process.try_wait().unwrap().is_none() && Instant::now() < deadline {
            sleep(Duration::from_millis(20));
        }
        self.process
            .kill()
            .and_then(|()| self.process.wait())
            .unwrap()
    }

    fn proc_file(&self, name: &str) -> String {
        fs::read_to_string(format!("/proc/{}/{name}", self.process.id())).unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process
            .kill()
            .and_then(|()| self.process.wait())
            .unwrap();
    }
}
