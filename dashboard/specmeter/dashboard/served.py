"""The dashboard as Streamlit serves it. No other site may show it in a frame, to steer clicks."""

import streamlit as st
from starlette.datastructures import MutableHeaders
from starlette.middleware import Middleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from specmeter.dashboard import APP


def _unframed(app: ASGIApp) -> ASGIApp:
    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        async def answer(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message)["X-Frame-Options"] = "SAMEORIGIN"
            await send(message)

        await app(scope, receive, answer)

    return serve


app = st.App(APP, middleware=[Middleware(_unframed)])
