use crate::support::{Sidecar, finish, folder_with, fusebox};

#[tokio::test]
async fn the_kubernetes_manifests_configuration_runs_and_its_probes_respond() {
    let manifest = std::fs::read_to_string("../../deploy/kubernetes.yml").unwrap();
    let config = manifest
        .split_once("fusebox.yml: |\n")
        .unwrap()
        .1
        .split_once("---")
        .unwrap()
        .0;
    let folder = folder_with(&[("fusebox.yml", config)]);
    let token = [("FUSEBOX_ADMIN_TOKEN", "t")];
    let mut check = fusebox(folder.path(), &["check", "--strict", "fusebox.yml"]);
    check.envs(token);
    assert_eq!(finish(check).await.code, 0);

    let sidecar = Sidecar::start_with(folder.path(), &["fusebox.yml"], &token).await;
    let probes = Vec::from_iter(manifest.split("httpGet: {path: ").skip(1));
    assert_eq!(probes.len(), 3);
    for probe in probes {
        assert_eq!(
            sidecar
                .admin_get(probe.split_once(',').unwrap().0)
                .await
                .status(),
            200
        );
    }
}

/// `cargo install --git` looks through every folder that is not hidden, and wants to find just one.
#[test]
fn no_other_package_has_a_binary() {
    let mut cargo = std::process::Command::new(env!("CARGO"));
    let metadata = cargo
        .args(["metadata", "--no-deps", "--format-version=1"])
        .output()
        .unwrap();
    let metadata: serde_json::Value = serde_json::from_slice(&metadata.stdout).unwrap();
    let packages = metadata["packages"].as_array().unwrap();
    let targets = packages
        .iter()
        .flat_map(|package| package["targets"].as_array().unwrap());
    let binaries = targets.filter(|target| target["kind"][0] == "bin");
    let found = binaries.filter(|target| !target["src_path"].as_str().unwrap().contains("/.fuzz/"));
    assert_eq!(
        Vec::from_iter(found.map(|target| &target["name"])),
        ["fusebox"]
    );
}
