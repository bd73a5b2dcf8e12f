use std::fs;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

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
        Self(TempDir::new().unwrap())
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn upstream(&self) -> Server {
        fs::write(self.path("large"), "x".repeat(100_000)).unwrap();
        let small = "x".repeat(500);
        let locations = format!(
            "location /small {{ return 200 {small}; }} location /large {{ root .; sendfile on; }}"
        );
        self.start_nginx("1", "", &locations)
    }

    /// It keeps its upstream connections, logs nothing, and sets the headers that Fusebox sets.
    pub(crate) fn nginx(&self, upstream: &Server) -> Server {
        let pool = format!(
            "upstream app {{ server {}; keepalive 128; keepalive_requests 100000000; }}",
            upstream.address
        );
        let locations = format!(
            "location /open {{ add_header Cache-Control no-store; return 200 {}; }}
             location / {{
               proxy_pass http://app; proxy_http_version 1.1; proxy_set_header Connection '';
               proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
               proxy_set_header X-Forwarded-Host $host; proxy_set_header X-Forwarded-Proto http;
               proxy_buffers 8 64k; proxy_max_temp_file_size 0;
             }}",
            "x".repeat(500)
        );
        self.start_nginx("0", &pool, &locations)
    }

    pub(crate) fn fusebox(&self, upstream: &Server, more: &str) -> Server {
        let admin = free_address();
        let (address, upstream, small) = (free_address(), upstream.address, "x".repeat(500));
        let config = format!(
            "fusebox:
               listen: {address}
               admin.listen: {admin}
               workers: 1
               routes:
                 app:
                   upstream: http://{upstream}
                 open:
                   path: /open
                   upstream: http://{upstream}
                   circuitBreaker: {{initialState: OPEN, waitDurationInOpenState: 1h}}
                   fallback.body: {small}"
        );
        fs::write(self.path("fusebox.yml"), config).unwrap();
        fs::write(self.path("more.yml"), more).unwrap();
        let mut server = self.start(
            "0",
            address,
            &[env!("CARGO_BIN_EXE_fusebox"), "run", "fusebox.yml", "more.yml"],
        );
        server.admin = admin;
        server
    }

    fn start_nginx(&self, core: &str, upstreams: &str, locations: &str) -> Server {
        let (address, name) = (free_address(), format!("nginx-{core}.conf"));
        let temp_paths = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|it| format!("{it}_temp_path {it};"));
        let config = format!(
            "daemon off; master_process off; pid {name}.pid; events {{ worker_connections 4096; }}
             http {{
               access_log off; keepalive_requests 100000000; {} {upstreams}
               server {{ listen {address}; {locations} }}
             }}",
            temp_paths.concat()
        );
        fs::write(self.path(&name), config).unwrap();
        self.start(core, address, &["nginx", "-p", ".", "-e", "stderr", "-c", &name])
    }

    fn start(&self, core: &str, address: SocketAddr, command: &[&str]) -> Server {
        let mut taskset = Command::new("taskset");
        taskset.current_dir(self.0.path()).args(["-c", core]).args(command).stderr(Stdio::null());
        let server = Server { address, admin: address, process: taskset.spawn().unwrap() };
        let is_up = |_| {
            sleep(Duration::from_millis(50));
            TcpStream::connect(address).is_ok()
        };
        assert!((0..100).any(is_up), "{} did not start; is it installed?", command[0]);
        server
    }
}

fn free_address() -> SocketAddr {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap()
}

impl Server {
    /// User and system time, of all its threads.
    pub(crate) fn cpu_seconds(&self) -> f64 {
        let stat = self.proc_file("stat");
        let fields = stat.rsplit_once(')').unwrap().1.split_whitespace();
        let ticks: f64 = fields.skip(11).take(2).map(|field| field.parse::<f64>().unwrap()).sum();
        ticks / rustix::param::clock_ticks_per_second() as f64
    }

    pub(crate) fn resident_mb(&self) -> f64 {
        let pages: f64 = self.proc_file("statm").split(' ').nth(1).unwrap().parse().unwrap();
        pages * rustix::param::page_size() as f64 / 1e6
    }

    fn proc_file(&self, name: &str) -> String {
        fs::read_to_string(format!("/proc/{}/{name}", self.process.id())).unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).unwrap();
    }
}
