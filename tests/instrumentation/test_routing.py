import pytest

from specmeter.instrumentation import routing
from specmeter.instrumentation.routing import agent_files
from tests.support.git import git, repository

PROFILES = ("high", "medium", "low")
# As MoAI-ADK 3.1.2 ships them: an effort on opus, or `sn` for sonnet at low effort.
MATRIX = {
    "manager-spec": "high high low",
    "plan-auditor": "high high low",
    "sync-auditor": "high high low",
    "manager-develop": "max high low",
    "super-advisor": "max high medium",
    "manager-design": "high medium low",
    "builder-harness": "high medium low",
    "e2e-tester": "medium low sn",
    "manager-docs": "low low sn",
    "manager-git": "sn sn sn",
    "Explore": "sn sn sn",
}
PLAN_RUN_SYNC = {
    "S": ("medium high low", "low medium low", "low low sn"),
    "M": ("high high medium", "medium medium low", "low low sn"),
    "L": ("high max medium", "high medium medium", "low medium sn"),
}
LLM = """\
llm:
  team_mode: ""
  profile: "max"  # Read as high.
  profiles:
    high:
      manager-docs: { model: sonnet, effort: medium }
      manager-git: { model: opus, effort: low }
  agent_overrides:
    manager-git:
      model: haiku
      effort: xhigh
"""
WORKFLOW = """\
workflow:
    model_routing_profiles:
        max:
            S-plan: { model: sonnet, effort: high }
"""


@pytest.fixture
def shop(tmp_path, home, monkeypatch):
    shop = repository(tmp_path / "shop", "main")
    (shop / ".moai/config/sections").mkdir(parents=True)
    monkeypatch.setenv("SPECMETER_HOME", str(home.path))
    monkeypatch.chdir(shop / ".moai")
    return shop


def cell(word):
    return ("sonnet", "low") if word == "sn" else ("opus", word)


def test_the_preset_is_moais_matrix(shop):
    for place, profile in enumerate(PROFILES):
        routes = routing.load(profile=profile)
        found = {agent: routes.resolve(agent)[:2] for agent in routes.agents}
        assert found == {agent: cell(words.split()[place]) for agent, words in MATRIX.items()}
        for tier, columns in PLAN_RUN_SYNC.items():
            phases = [routes.resolve(tier=tier, phase=p)[:2] for p in ("plan", "run", "sync", "mx")]
            assert phases == [cell(word) for word in [*columns[place].split(), "sn"]]


def test_medium_is_the_default_and_max_is_high(shop):
    assert routing.resolve("manager-develop").effort == "high"
    assert routing.resolve("Manager-Develop", profile="MAX").effort == "max"


def test_an_unknown_agent_inherits_or_takes_its_phases_route(shop):
    route = routing.resolve("reviewer")
    assert (route.model, route.model_id, route.is_fallback) == ("inherit", None, True)
    assert routing.resolve("reviewer", tier="l", phase="Plan")[:2] == ("opus", "high")
    assert routing.resolve("manager-git", tier="L", phase="plan")[:2] == ("sonnet", "low")


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ({"tier": "XL", "phase": "run"}, "tier is 'XL'"),
        ({"tier": "S", "phase": "deploy"}, "phase is 'deploy'"),
        ({"agent": "main", "profile": "ultra"}, "profile is 'ultra'"),
        ({"tier": "S"}, "both a tier and a phase"),
    ],
)
def test_an_invalid_question_is_an_error(shop, asked, cause):
    with pytest.raises(routing.RoutingError, match=cause):
        routing.resolve(**asked)


@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_a_repositorys_moai_config_beats_the_preset(shop, saved):
    (shop / ".moai/config/sections/llm.yaml").write_bytes(saved(LLM).encode())
    (shop / ".moai/config/sections/workflow.yaml").write_bytes(saved(WORKFLOW).encode())
    routes = routing.load()
    assert routes.resolve("manager-git")[:3] == ("haiku", "xhigh", "llm.yaml")
    assert routes.resolve("manager-docs")[:2] == ("sonnet", "medium")
    assert routes.resolve("manager-develop")[:3] == ("opus", "max", "preset moai")
    assert routes.resolve(tier="S", phase="plan")[:2] == ("sonnet", "high")
    missing = routes.resolve(tier="S", phase="run")
    assert (missing.model, missing.effort, missing.is_fallback) == ("inherit", "medium", True)


def test_the_hybrid_has_a_claude_leader_and_glm_workers_whatever_moai_says(shop):
    (shop / ".moai/config/sections/llm.yaml").write_text(LLM)
    (shop / "specmeter.toml").write_text('routing.preset = "hybrid"')
    for place, profile in enumerate(PROFILES):
        routes = routing.load(profile=profile)
        leaders = {agent for agent in routes.agents if routes.resolve(agent).model == "opus"}
        assert leaders >= {"main", "manager-spec", "plan-auditor", "sync-auditor"}
        assert routes.resolve("manager-develop")[:2] == ("glm-5.3", "max")
        assert routes.resolve("builder-harness").effort == ("high", "high", "low")[place]
        assert routes.resolve("manager-git")[:2] == ("glm-5.3", "low")


def test_a_repository_adds_to_the_home_and_its_worktrees_follow(shop, home, tmp_path):
    home.settings.write_text("""
        [routing]
        preset = "none"
        aliases.cheap = "gpt-5.5"
        agents = { writer = { model = "cheap" }, critic = { model = "cheap" } }
    """)
    assert routing.load().repository is None
    (shop / "specmeter.toml").write_text('routing.agents.Critic = { model = "opus[1m]" }')
    git(shop, "worktree", "add", tmp_path / "tree")
    routes = routing.load(tmp_path / "tree")
    assert (routes.agents, routes.repository) == (["writer", "critic"], "shop")
    assert routes.resolve("writer").model_id == "gpt-5.5"
    assert routes.resolve("critic").model_id == "claude-opus-5-6"
    assert routing.load(None).resolve("critic").model == "cheap"


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("specmeter.toml", "[routing", "line 1|end of document"),
        ("specmeter.toml", "routing = 3", "must be a table"),
        ("specmeter.toml", "routing.agent = {}", "no key 'agent'"),
        ("specmeter.toml", "routing.preset = '../x'", "not one of moai, hybrid, none"),
        ("specmeter.toml", "routing.agents.a = 'opus'", "a must hold a model"),
        ("specmeter.toml", "routing.agents.a = { model = 'x', effort = 'hi' }", "effort of a"),
        ("specmeter.toml", 'routing.agents.a.model = "x\\ntools: Bash"', "model of a"),
        ("specmeter.toml", "routing.tiers.low.X-run.model = 'opus'", "tier is 'X'"),
        (".moai/config/sections/llm.yaml", "llm:\n  profile: [", "not YAML.*line 2"),
        (".moai/config/sections/llm.yaml", "[" * 3000, "not YAML"),
        (".moai/config/sections/llm.yaml", "llm: { profiles: [a] }", "must be a table"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_names_its_file_and_cause(shop, name, text, cause):
    (shop / name).write_text(text)
    with pytest.raises(routing.RoutingError, match=f"{name}: .*({cause})"):
        routing.load()


@pytest.mark.parametrize(
    ("fields", "routed"),
    [
        ("", "model: sonnet\neffort: low\n"),
        ("effort: max\nmodel: inherit  # why\n", "effort: low\nmodel: sonnet  # why\n"),
        ("model: 'sonnet'\n\"effort\" : low\n", "model: 'sonnet'\n\"effort\" : low\n"),
        ("model:\n  opus\neffort:\ntools: Read\n", "model: sonnet\neffort: low\ntools: Read\n"),
        ("about: |\n  model: x\n", "about: |\n  model: x\nmodel: sonnet\neffort: low\n"),
        ("about: Use when: asked\n", "about: Use when: asked\nmodel: sonnet\neffort: low\n"),
    ],
)
@pytest.mark.parametrize(("mark", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
def test_only_model_and_effort_change_in_an_agent_file(shop, fields, routed, mark, newline):
    def file(middle):
        text = f'{mark}---\nname: "manager-git" # ours\n{middle}---\nmodel: opus\n---\n'
        return text.replace("\n", newline)

    assert agent_files.routed(file(fields), routing.load()) == file(routed)
