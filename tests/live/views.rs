//! The terminal commands and the page, during a real fight.

use std::process::Command;

use serde_json::json;

use crate::{
    assert_contains, fight,
    harness::{
        Repeater,
        browser::{Browser, ENTER, TAB},
        churnguard,
        cluster::Cluster,
        objects::{FINDINGS, configmap, object},
        process::{Process, file, scratch},
        project, run,
        sim::{Sim, lines},
        tools::system_tool,
        wait_until,
        webhook::Webhook,
    },
};

const MARKUP: &str = "<img src=x onerror=\"document.title='owned'\"></details><script>";

fn command(cluster: &Cluster, arguments: &str) -> Command {
    let mut command = churnguard();
    command.args(arguments.split(' ')).env("KUBECONFIG", &cluster.kubeconfig);
    command
}

#[test]
fn findings_and_explain_read_the_cluster_as_the_user() {
    let mut cluster = Cluster::start();
    cluster.start_controllers("clusterrole-aggregation");
    let fails = |command: &mut Command, cause: &str| {
        let run = run(command);
        assert_eq!((run.code, run.stderr.lines().count()), (2, 1), "{}", run.stderr);
        assert_contains!(run.stderr, cause);
    };
    fails(churnguard().arg("findings").env("HOME", scratch("home")), "pass --kubeconfig");
    fails(&mut command(&cluster, "findings"), "is not installed");
    fails(&mut command(&cluster, "findings --context other"), "--context");
    run(cluster.command("kubectl").args(["apply", "-f", "manifests/install.yaml"])).success();
    wait_until("the CRD", || cluster.admin.get(FINDINGS).is_ok());
    let output = |arguments: &str| run(&mut command(&cluster, arguments)).success();
    let sentence = |arguments: &str| output(arguments).replace('\n', " ");
    assert_contains!(sentence("findings -A"), "No findings.", "does not seem to be running");

    cluster.admin.delete(crate::harness::objects::WEBHOOK_CONFIGURATION).ok();
    let webhook = Webhook::registered(
        &cluster,
        "rules: [{match: {names: [brief]}, budgets: {noop: 2/4s}}]\nbudgets: {fight: 8/1h}",
        &["--leader-elect", "--keep-resolved=1s"],
    );
    assert_contains!(sentence("findings -A"), "running in audit mode but has seen no writes yet");
    fight(&cluster, "flags", 16);
    wait_until("the finding", || output("findings -n shop").contains("fight-flags"));
    wait_until("the pulse", || sentence("findings").contains("and has seen"));

    let watch = Process::start(&mut command(&cluster, "findings -A --watch"));
    wait_until("the first line", || watch.log().contains("existing"));
    (0..6).for_each(|_| _ = cluster.operator("looper").apply(&configmap("brief", 0)));
    wait_until("the no-op to come and expire", || {
        watch.log().contains("resolved noop") && cluster.admin.list(FINDINGS).len() == 1
    });
    fight(&cluster, "flags", 2);
    wait_until("an update", || watch.log().contains("×16"));
    let log = watch.log();
    let mut changes: Vec<_> = log
        .lines()
        .map(|line| {
            line.split_whitespace()
                .skip(1)
                .take(2)
                .map(|word| word.split('-').next().unwrap())
                .collect::<Vec<_>>()
                .join(" ")
        })
        .collect();
    changes.retain(|change| !change.starts_with("updated"));
    assert_eq!(changes, ["existing fight", "opened noop", "resolved noop"]);

    let id = webhook.finding("fight", "flags")["id"].as_str().unwrap().to_owned();
    for (filter, is_shown) in [
        ("--pattern fight,flap", true),
        ("--pattern noop", false),
        ("--writer green", true),
        ("--writer red", false),
        ("--state resolved", false),
    ] {
        assert_eq!(output(&format!("findings -A {filter}")).contains(&id), is_shown, "{filter}");
    }
    assert_eq!(output(&format!("explain {id}")), output("explain -n shop cm/flags"));
    assert_contains!(
        output("explain ConfigMap/flags"),
        "blue",
        "named in the request",
        "+ data.value: hash:",
        "budgets: {fight: unlimited}",
        "action: reject"
    );
    assert_contains!(output("findings -A -o html"), id, "% wasted", "from ConfigMap churnguard/churnguard-policy");
    fails(&mut command(&cluster, "explain fight-nothing"), "no finding is named");

    // As a kubectl plugin, and with colour only on a terminal.
    let plugin = scratch("kubectl-churnguard");
    std::os::unix::fs::symlink(crate::harness::binary(), &plugin).unwrap();
    assert_contains!(
        run(cluster.command("kubectl").env("PATH", plugin.parent().unwrap()).args(["churnguard", "findings", "-A"]))
            .success(),
        id
    );
    let on_terminal = |no_colour: &str| {
        let mut script = Command::new(system_tool(&["script"], "bsdutils"));
        run(script
            .args(["-qec", &format!("{} findings -A", plugin.display()), "/dev/null"])
            .env("KUBECONFIG", &cluster.kubeconfig)
            .env("TERM", "xterm")
            .env("NO_COLOR", no_colour))
        .success()
    };
    assert_eq!(
        [on_terminal(""), on_terminal("1"), output("findings -A")].map(|text| text.contains('\x1b')),
        [true, false, false]
    );

    let viewer = cluster.user("viewer").kubeconfig();
    fails(
        command(&cluster, "findings -n shop").env("KUBECONFIG", &viewer),
        "no permission to list churnfindings in namespace shop",
    );
    cluster.grant("view", "User", "viewer", Some("shop"));
    wait_until("the aggregated role", || {
        run(command(&cluster, "findings -n shop").env("KUBECONFIG", &viewer)).stdout.contains(&id)
    });
    cluster.stop_api_server();
    fails(&mut command(&cluster, "findings"), "cannot reach the cluster");
}

#[test]
fn the_live_page_refreshes_filters_opens_by_keyboard_and_keeps_text_as_text() {
    let cluster = Cluster::start();
    let (webhook, browser) = (Webhook::registered(&cluster, "action: reject\nshowValues: all", &[]), Browser::start());
    browser.open(&webhook.ui);
    let text = || browser.eval("document.body.innerText").as_str().unwrap().to_owned();
    assert_contains!(text(), "No findings.", "audit");

    (0..40).for_each(|_| _ = cluster.operator("looper").apply(&configmap("unchanged", 0)));
    let writers = ["blue", "green"].map(|name| cluster.operator(name));
    let query = "fieldManager=%3Cb%3Ebold%3C/b%3E";
    let _fight = Repeater::every(150, move |turn| match turn % 2 {
        0 => writers[0]
            .patch(&format!("/api/v1/namespaces/shop/configmaps/flags?{query}"), &json!({"data": {"value": MARKUP}})),
        _ => writers[1].apply(&configmap("flags", "\x1b[31mred")),
    });
    let shown = || {
        browser.eval("[...document.querySelectorAll('article:not([hidden]) .pattern')].map((tag) => tag.textContent)")
    };
    wait_until("both findings", || shown().as_array().unwrap().len() == 2);

    browser.press("/green");
    assert_eq!(shown(), json!(["fight"]));
    browser.press(&format!("{TAB}{ENTER}"));
    wait_until("the details", || text().contains("What to do"));
    // A refresh keeps the filter, the open finding and the focus.
    let before = browser.eval("document.querySelector('[open] .numbers').textContent");
    wait_until("a refresh", || browser.eval("document.querySelector('[open] .numbers').textContent") != before);
    assert_eq!((shown(), browser.eval("document.activeElement.parentNode.open")), (json!(["fight"]), json!(true)));
    assert_contains!(text(), MARKUP, "<b>bold</b>", r"\u{1b}[31mred", "WHAT ENFORCING WOULD HAVE REFUSED");
    let counts = browser.eval("['img, b', 'script', '[open] svg .would', '[open] svg line.limit'].map((selector) => Math.min(1, document.querySelectorAll(selector).length))");
    assert_eq!((counts, browser.eval("document.scripts.length")), (json!([0, 1, 1, 1]), json!(1)));
    assert_eq!(
        browser.eval("performance.getEntriesByType('resource').filter(({name}) => !name.startsWith(location.origin))"),
        json!([])
    );
    let backgrounds = ["light", "dark"].map(|scheme| {
        browser.prefer(scheme);
        browser.eval("getComputedStyle(document.body).backgroundColor")
    });
    assert_ne!(backgrounds[0], backgrounds[1]);
    assert_eq!(browser.errors(), json!([]));
    assert!(!webhook.process.log().contains('\x1b'));
}

/// With SCREENSHOTS set to a folder, it also saves the README's picture there.
#[test]
fn a_saved_page_works_alone_with_a_thousand_findings() {
    let (browser, mut sim) = (Browser::start(), Sim::default());
    (0..1000 * 11).for_each(|turn| {
        _ = sim.put(
            &format!("team{}x{}", turn / 11, turn % 2),
            object("v1", "ConfigMap", &format!("map-{}", turn / 11), json!({"data": {"value": turn % 2}})),
        )
    });
    let save = |arguments: &[std::path::PathBuf]| {
        format!(
            "file://{}",
            file("page.html", run(churnguard().args(["replay", "-o", "html"]).args(arguments)).success()).display()
        )
    };
    browser.open(&save(&[file("reviews.jsonl", lines(&sim.reviews))]));
    browser.press("/team777x");
    assert_eq!(browser.eval("document.getElementById('shown').textContent"), "1 of 1000");

    let cases = ["daemonset-template-fight", "twin-operators"]
        .map(|case| project(&format!("tests/fixtures/cases/{case}.reviews.jsonl.gz")));
    let policy = file(
        "policy.yaml",
        crate::harness::objects::policy("rules: [{name: one-owner, match: {fields: ['*.image']}, action: reject}]"),
    );
    browser.open(&save(&[cases[0].clone(), cases[1].clone(), "--policy".into(), policy]));
    browser.eval("location.hash = document.querySelector('.consequence').previousSibling.id");
    wait_until("the linked finding", || {
        browser.eval("document.querySelector('[open] dl')?.textContent.includes('└ turnover')") == true
    });
    assert_eq!(browser.errors(), json!([]));
    for (folder, scheme) in
        std::env::var_os("SCREENSHOTS").iter().flat_map(|folder| ["light", "dark"].map(|scheme| (folder, scheme)))
    {
        browser.eval("scrollTo(0, 0)");
        browser.prefer(scheme);
        browser.screenshot(&std::path::Path::new(folder).join(format!("page-{scheme}.png")));
    }
}
