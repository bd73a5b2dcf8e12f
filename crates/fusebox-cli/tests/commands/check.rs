use crate::support::{finish, folder_with, fusebox};

const APP: &str = "\
server.port: 8080
resilience4j.circuitbreaker.instances.a:
  slidingWindowSize: 10
  waitDurationInOpenState: ${OPEN_WAIT:5s}
---
spring.config.activate.on-profile: typo
resilience4j.retry.instances.a.maxAttempt: 2
---
spring.config.activate.on-profile: broken
resilience4j.retry.instances.a.maxAttempts: 0
";

#[tokio::test]
async fn it_explains_each_policy_and_where_its_values_came_from() {
    let folder = folder_with(&[("app.yml", APP)]);
    let mut command = fusebox(folder.path(), &["check", "app.yml"]);
    command.env("OPEN_WAIT", "7s");
    let check = finish(command).await;
    let lines: Vec<_> = check
        .stdout
        .lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect();
    let sentence = "Opens on 50% failures, or 100% slower than 60s, in the last 10 calls, once it has seen 10 calls; \
                    after 7s it lets 10 probes through, and closes if they stay under those rates.";
    assert_eq!(
        lines[..4],
        [
            "circuitbreaker a",
            sentence,
            "slidingWindowSize 10 app.yml:3",
            "waitDurationInOpenState 7s app.yml:4"
        ]
    );
    assert_eq!(
        (lines.last().unwrap().as_str(), &*check.stderr),
        ("0 errors, 0 warnings, 0 notes", "")
    );
}

#[tokio::test]
async fn errors_fail_it_and_warnings_do_when_it_is_strict() {
    let folder = folder_with(&[("app.yml", APP)]);
    for (args, code, findings) in [
        (&["--strict"][..], 0, 0),
        (&["--profile", "typo"], 0, 1),
        (&["--profile", "typo", "--strict"], 1, 1),
        (&["--profile", "typo,broken"], 1, 2),
        (&["absent.yml"], 1, 1),
    ] {
        let check = finish(fusebox(
            folder.path(),
            &[&["check", "--json", "app.yml"], args].concat(),
        ))
        .await;
        let report: serde_json::Value = serde_json::from_str(&check.stdout).unwrap();
        assert_eq!(
            (check.code, report["diagnostics"].as_array().unwrap().len()),
            (code, findings),
            "{args:?}"
        );
    }
    assert_eq!(finish(fusebox(folder.path(), &["check"])).await.code, 2);
}
