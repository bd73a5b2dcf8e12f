use crate::support::{finish, fusebox};

async fn printed(args: &[&str]) -> String {
    let finished = finish(fusebox(".".as_ref(), args)).await;
    assert_eq!((finished.code, &*finished.stderr), (0, ""), "{args:?}");
    finished.stdout
}

#[tokio::test]
async fn every_command_has_an_example_and_is_completed_in_every_shell() {
    let commands = [
        "demo",
        "run",
        "check",
        "status",
        "breaker",
        "dead-letters",
        "completions",
    ];
    for command in commands {
        assert!(
            printed(&[command, "--help"])
                .await
                .contains(&format!("\n  fusebox {command}"))
        );
    }
    for shell in ["bash", "zsh", "fish", "elvish", "powershell"] {
        let script = printed(&["completions", shell]).await;
        assert!(
            commands.iter().all(|command| script.contains(command)) && script.contains("upstream"),
            "{shell}"
        );
    }
    assert_eq!(
        printed(&["--version"]).await,
        concat!("fusebox ", env!("CARGO_PKG_VERSION"), "\n")
    );
}
