"""The base of every operator that runs a job."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import bpy

from ..backend.errors import VoxelsmithError
from ..backend.runtime.report import Report
from ..scene.jobs import estimates

if TYPE_CHECKING:
    from ..backend.geometry.meshes import Output
    from ..scene.jobs.plans import Plan

_POLL_SECONDS = 0.004
_WAITED_SECONDS = 0.3  # A quicker job is waited for: progress would only flicker, and redraws would slow the job.
_WAIT_POLL_SECONDS = 0.001
_LOOKING_AROUND = ("MIDDLEMOUSE", "WHEEL", "TRACKPAD", "NDOF", "NUMPAD", "MOUSE", "TIMER", "WINDOW", "INBETWEEN")


class JobOperator(bpy.types.Operator):
    """`execute` waits, as scripts expect. `invoke` leaves Blender responsive, and can be cancelled.

    The modules that do the work are imported on first use, to keep Blender's start quick.
    """

    bl_options = {"REGISTER", "UNDO"}

    def plan(self, context: bpy.types.Context, is_preview: bool) -> "Plan":
        raise NotImplementedError

    def execute(self, context: bpy.types.Context) -> set[str]:
        from ..scene.jobs.running import run_now

        self._start = time.perf_counter()
        self._plan = None
        try:
            outcome = self.plan(context, is_preview=self.options.is_repeat)
            while not isinstance(outcome, Report):
                self._plan = outcome
                outcome = outcome.finish(*run_now(outcome.job))
        except VoxelsmithError as error:
            return self._refuse(error)
        return self._succeed(outcome)

    def invoke(self, context: bpy.types.Context, _event: bpy.types.Event) -> set[str]:
        if bpy.app.background:
            return self.execute(context)
        from ..scene.jobs import live, running

        self._start = time.perf_counter()
        self._plan = None
        live.suspend(True)
        try:
            self._plan = self.plan(context, is_preview=False)
            self._number = running.submit(self._plan.job)
            self._shown = None
        except BaseException as error:
            live.suspend(False)
            if isinstance(error, VoxelsmithError):
                return self._refuse(error)
            raise
        self._timer = context.window_manager.event_timer_add(_POLL_SECONDS, window=context.window)
        while time.perf_counter() - self._start < _WAITED_SECONDS:
            if status := self._advance(context):
                return status
            time.sleep(_WAIT_POLL_SECONDS)
        context.window_manager.modal_handler_add(self)
        return {"RUNNING_MODAL"}

    def modal(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        from ..scene.jobs import running

        if event.type == "ESC" or running.client().number != self._number:
            self.cancel(context)
            return {"CANCELLED"}
        if event.type != "TIMER":  # Anything but looking around could change what the plan was made from.
            return {"PASS_THROUGH"} if event.type.startswith(_LOOKING_AROUND) else {"RUNNING_MODAL"}
        if status := self._advance(context):
            return status
        if self._shown != (self._plan.title, running.client().progress):
            self._shown = self._plan.title, running.client().progress
            running.show_progress(context.workspace, self._plan.title or self.bl_label, "(Esc cancels)")
        return {"PASS_THROUGH"}

    def _advance(self, context: bpy.types.Context) -> set[str] | None:
        """Take the worker's outcome, if there is one. Return the operator's status once it has ended."""
        from ..scene.jobs import running

        try:
            outcome = running.client().poll()
            if outcome:
                outcome = self._plan.finish(*outcome)
                if not isinstance(outcome, Report):  # It is a further plan.
                    self._plan = outcome
                    self._number = running.submit(outcome.job)
                    outcome = None
        except BaseException as error:
            self._stop(context)
            if isinstance(error, VoxelsmithError):
                return self._refuse(error)
            raise
        if outcome is None:
            return None
        self._stop(context)
        return self._succeed(outcome)

    def cancel(self, context: bpy.types.Context) -> None:
        self._stop(context)
        self._plan.abandon()

    def _stop(self, context: bpy.types.Context) -> None:
        from ..scene.jobs import live, running

        running.client().cancel()
        running.show_progress(context.workspace, None)
        context.window_manager.event_timer_remove(self._timer)
        live.suspend(False)

    def _succeed(self, report: Report) -> set[str]:
        if not report.is_preview:
            timed = replace(report, seconds=time.perf_counter() - self._start)
            self.report({"INFO"}, ". ".join(estimates.in_words(timed.as_dict())))
        for warning in report.warnings:
            self.report({"WARNING"}, warning)
        return {"FINISHED"}

    def _refuse(self, error: VoxelsmithError) -> set[str]:
        if self._plan:
            self._plan.abandon()
        self.report({"ERROR"}, f"{self._plan.title}: {error}" if self._plan and self._plan.title else str(error))
        return {"CANCELLED"}


def followed_by(plan: "Plan", action: Callable[[], None]) -> "Plan":
    """Return a plan that also does `action`, once its result is in the scene."""

    def finish(output: "Output", report: Report) -> Report:
        report = plan.finish(output, report)
        action()
        return report

    return replace(plan, finish=finish)


def require(operator: type, is_met: object, reason: str) -> bool:
    """For `poll`: give a disabled button its reason."""
    if not is_met:
        operator.poll_message_set(reason)
    return bool(is_met)


def pass_on(caller: bpy.types.Operator, operator: Callable[..., set[str]], **properties: object) -> set[str]:
    """Start a job from a file browser, which ends in `execute` and would make Blender wait."""
    try:
        outcome = operator("INVOKE_DEFAULT" if caller.options.is_invoke else "EXEC_DEFAULT", True, **properties)
    except RuntimeError as error:
        caller.report({"ERROR"}, str(error).removeprefix("Error: ").strip())
        return {"CANCELLED"}
    return outcome & {"CANCELLED"} or {"FINISHED"}
