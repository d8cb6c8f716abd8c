"""What each key does."""

from prompt_toolkit.filters import Condition, is_searching
from prompt_toolkit.input.ansi_escape_sequences import ANSI_SEQUENCES
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys

from tenuto.terminal.controller import Controller
from tenuto.terminal.input.editor import Editor

AGAIN_TO_INTERRUPT = "Press Esc again to interrupt"
AGAIN_TO_LEAVE = "Press Ctrl+C again to leave"
_SHIFT_ENTER = ("\x1b[13;2u", "\x1b[27;2;13~")


def key_bindings(editor: Editor, controller: Controller) -> KeyBindings:
    """Where two bindings fit a key, the later one wins."""
    ANSI_SEQUENCES.update(dict.fromkeys(_SHIFT_ENTER, Keys.ControlJ))
    keys = KeyBindings()
    _writing(keys, editor, controller)
    _completing(keys, editor, controller)
    _choosing(keys, editor)
    _stopping(keys, editor, controller)
    return keys


def _submit(editor: Editor, controller: Controller) -> None:
    question = editor.open_question()
    editor.drop_rest_of_word()
    if question:
        question.settle(editor.pastes.expand(editor.take(remember=False)))
    elif editor.view.question and (index := editor.typed_choice()) is not None:
        editor.take(remember=False)
        editor.view.question.settle(index)
    elif editor.buffer.text.strip():
        editor.view.dismiss_optional()
        controller.send(editor.take(remember=True))


def _writing(keys: KeyBindings, editor: Editor, controller: Controller) -> None:
    buffer = editor.buffer

    @keys.add("enter", filter=~is_searching)
    def send(_: KeyPressEvent) -> None:
        if buffer.document.char_before_cursor == "\\" and buffer.cursor_position:
            buffer.delete_before_cursor()
            buffer.insert_text("\n")
        else:
            _submit(editor, controller)

    @keys.add("c-j", filter=~is_searching)
    @keys.add("escape", "enter", filter=~is_searching)
    def new_line(_: KeyPressEvent) -> None:
        buffer.insert_text("\n")

    @keys.add(Keys.BracketedPaste)
    def paste(event: KeyPressEvent) -> None:
        event.current_buffer.insert_text(editor.pastes.admit(event.data))

    keys.add("s-tab")(lambda _: controller.next_mode())
    keys.add("c-o")(lambda _: controller.send("/output"))
    keys.add("c-z")(lambda event: event.app.suspend_to_background())


def _completing(keys: KeyBindings, editor: Editor, controller: Controller) -> None:
    offering = Condition(lambda: bool(editor.completions()))

    def move(step: int) -> None:
        editor.offered = (editor.offered + step) % len(editor.completions())

    @keys.add("enter", filter=offering)
    def accept(_: KeyPressEvent) -> None:
        typed = editor.buffer.text
        editor.accept_completion()
        if editor.buffer.text.strip() == typed.strip() or "@" not in typed:
            _submit(editor, controller)

    @keys.add("up", filter=~offering & ~is_searching)
    @keys.add("down", filter=~offering & ~is_searching)
    def recall(event: KeyPressEvent) -> None:
        # A search for completions that is still under way would swallow the key.
        editor.buffer.cancel_completion()
        (editor.buffer.auto_up if event.key_sequence[0].key == Keys.Up else editor.buffer.auto_down)()

    keys.add("tab", filter=offering)(lambda _: editor.accept_completion())
    keys.add("up", filter=offering)(lambda _: move(-1))
    keys.add("down", filter=offering)(lambda _: move(1))


def _choosing(keys: KeyBindings, editor: Editor) -> None:
    @Condition
    def choosing() -> bool:
        return bool((question := editor.open_question()) and question.choices)

    def press(event: KeyPressEvent) -> None:
        question, key = editor.open_question(), event.key_sequence[0].key
        assert question
        if key in (Keys.Up, Keys.Down):
            question.move(1 if key == Keys.Down else -1)
        elif key == Keys.Enter:
            question.settle(question.selected)
        elif (index := question.index_of(event.data)) is not None:
            editor.choose_by_key(question, index)
        elif question.unprompted and event.data.isprintable():
            editor.buffer.insert_text(event.data)

    for key in ("up", "down", "enter", Keys.Any):
        keys.add(key, filter=choosing & ~is_searching)(press)


def _stopping(keys: KeyBindings, editor: Editor, controller: Controller) -> None:
    view, buffer = editor.view, editor.buffer

    @keys.add("escape", filter=~is_searching)
    def escape(_: KeyPressEvent) -> None:
        if editor.completions():
            buffer.cancel_completion()
        elif view.current_hint() == AGAIN_TO_INTERRUPT:
            controller.interrupt()
        else:
            if controller.busy():
                view.hint(AGAIN_TO_INTERRUPT)
            if question := editor.open_question():
                editor.take(remember=False)
                question.settle(None)

    @keys.add("escape", "escape", eager=True)
    def escape_twice(_: KeyPressEvent) -> None:
        buffer.cancel_completion()
        view.dismiss_optional()
        controller.interrupt()

    @keys.add("c-c", filter=~is_searching)
    def cancel(_: KeyPressEvent) -> None:
        if buffer.text:
            editor.take(remember=False)
        elif view.current_hint() == AGAIN_TO_LEAVE:
            controller.leaving.set()
        else:
            view.dismiss_optional()
            controller.interrupt()
            view.hint(AGAIN_TO_LEAVE)

    keys.add("c-d", filter=Condition(lambda: not buffer.text))(lambda _: controller.leaving.set())
