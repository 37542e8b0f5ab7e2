"""The message that takes work up again in a new conversation, in MoAI-ADK's six blocks."""

from collections.abc import Sequence
from typing import NamedTuple

_MAX_ITEMS = 4
_MAX_ITEM_CHARACTERS = 200

WORDS = {
    "en": {
        "from": "Copy from here",
        "to": "Copy to here",
        "entering": "entering",
        "none": "none",
        "preconditions": "Preconditions:",
        "run": "Run:",
        "follow_up": "Follow-up:",
        "budget": "`specmeter budget` shows under 100% for {account}",
        "branch": "`git branch --show-current` prints {branch}",
        "progress": "{progress} has a section `Auto-saved at`",
        "tree": "`git status --short` lists only this work's changes",
        "continue": "Review the changes so far and continue the work",
        "warned": "{standing}. Running conversations stop at 90%.",
        "last_tenth": "{standing}. This conversation may use the rest, and stops at 100%.",
        "stopped": "{standing}. Start a new conversation to use the rest, or raise the budget.",
        "spent": "{standing}. Raise it in specmeter.toml to go on.",
    },
    "ja": {
        "from": "ここからコピー",
        "to": "ここまでコピー",
        "entering": "開始",
        "none": "なし",
        "preconditions": "前提条件:",
        "run": "実行:",
        "follow_up": "後続:",
        "budget": "`specmeter budget` で {account} の使用率が 100% 未満であること",
        "branch": "`git branch --show-current` の出力が {branch} であること",
        "progress": "{progress} に `Auto-saved at` の節があること",
        "tree": "`git status --short` にこの作業の変更だけが出ること",
        "continue": "これまでの変更を確認して作業を続ける",
        "warned": "{account} は予算の {percent}% ({amounts}) に達しました。90% で停止します。",
        "last_tenth": "{account} は予算の {percent}% ({amounts}) です。100% で停止します。",
        "stopped": "{account} が予算の {percent}% ({amounts}) に達したため停止しました。"
        "残りは新しい会話で使えます。",
        "spent": "{account} が予算の {percent}% ({amounts}) に達したため停止しました。"
        "続けるには specmeter.toml の予算を増やしてください。",
    },
}


class Resume(NamedTuple):
    """What the six blocks say. `subject` is a SPEC or, failing that, a repository or an agent."""

    subject: str
    phase: str
    files: Sequence[str]
    conversation: str
    preconditions: Sequence[str]
    action: str
    follow_up: str

    def message(self, language: str) -> str:
        words = WORDS[language]
        items = [
            f"{number}) {item}"[:_MAX_ITEM_CHARACTERS]
            for number, item in enumerate(self.preconditions[:_MAX_ITEMS], 1)
        ]
        lines = [
            f"✂──── {words['from']} ────✂",
            "",
            f"ultrathink. {self.subject} {self.phase} {words['entering']}.",
            f"applied lessons: {', '.join(self.files[:_MAX_ITEMS]) or words['none']}",
            f"source_session_id: {self.conversation}",
            "",
            words["preconditions"],
            *items,
            "",
            f"{words['run']} {self.action}",
            "",
            f"{words['follow_up']} {self.follow_up}",
            "",
            f"✂──── {words['to']} ────✂",
        ]
        return "\n".join(map(one_line, lines))


def one_line(text: str) -> str:
    """`text` without the characters by which a name could start a line or steer a terminal."""
    return "".join(each if each.isprintable() or each == "\u3000" else " " for each in text)
