package client

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/peterh/liner"

	"tarn/internal/base/sqltext"
)

const shellHelp = `End a statement with a semicolon. BEGIN waits for its COMMIT, and all between is sent at once.
  \d [TABLE]     list the tables, or the columns of one
  \format NAME   print answers as table, csv, json, ndjson or typed
  \q             quit, as do Ctrl-D, exit and quit
Ctrl-C drops what is typed or stops waiting for an answer. Ctrl-R searches the history.`

// shell gathers lines into statements and runs them.
type shell struct {
	*session
	// prompt reads a line, and remember adds one to the history.
	prompt   func(text string) (string, error)
	remember func(line string)
	pending  []string
}

func runShell(ctx context.Context, session *session) error {
	console := session.server.console
	// Better to hear of a missing server now than after typing a statement.
	tables, err := session.server.tables(ctx)
	if err != nil {
		return err
	}
	console.note(`%s has %s. End a statement with a semicolon, or type \? for help.`, session.server.base.Redacted(), counted(int64(len(tables)), "table"))
	editor := liner.NewLiner()
	editor.SetCtrlCAborts(true)
	editor.SetMultiLineMode(true)
	history := openHistory(editor, console)
	err = (&shell{session: session, prompt: editor.Prompt, remember: history.add}).run()
	return errors.Join(err, editor.Close())
}

func (s *shell) run() error {
	for {
		prompt := "tarn> "
		if len(s.pending) > 0 {
			prompt = "  ... "
		}
		line, err := s.prompt(prompt)
		switch word := strings.ToLower(strings.Trim(line, " \t;")); {
		case errors.Is(err, liner.ErrPromptAborted):
			s.pending = nil
		case errors.Is(err, io.EOF):
			s.server.console.note("")
			return nil
		case errors.Is(err, liner.ErrNotTerminalOutput):
			return fail(exitRefused, "the shell needs a terminal for its output; give the SQL as an argument")
		case err != nil:
			return err
		case len(s.pending) == 0 && (word == `\q` || word == "exit" || word == "quit"):
			return nil
		default:
			if err := interruptible(func(ctx context.Context) error { return s.accept(ctx, line) }); err != nil {
				s.server.console.note("error: %v", err)
			}
		}
	}
}

func (s *shell) accept(ctx context.Context, line string) error {
	if command := strings.TrimSpace(line); len(s.pending) == 0 && strings.HasPrefix(command, `\`) {
		s.remember(command)
		return s.command(ctx, strings.TrimSuffix(command, ";"))
	}
	s.pending = append(s.pending, line)
	text := strings.Join(s.pending, "\n")
	statements, err := sqltext.Lex(nil, []byte(text))
	switch {
	case err != nil:
		// A quote or a comment is still open.
		return nil
	case len(statements.Split(";")) == 0:
		s.pending = nil
		return nil
	case !isComplete(statements):
		return nil
	}
	s.pending = nil
	for _, entry := range historyEntries(statements) {
		s.remember(entry)
	}
	return s.execute(ctx, text)
}

// isComplete holds a transaction back until its end, because one lasts for a single request.
func isComplete(statements sqltext.Statement) bool {
	inTransaction := false
	for _, statement := range statements.Split(";") {
		if statement.IsAny(0, "BEGIN", "START") {
			inTransaction = true
		} else if statement.IsAny(0, "COMMIT", "END", "ROLLBACK", "ABORT") {
			inTransaction = false
		}
	}
	return !inTransaction && statements.Is(statements.Len()-1, ";")
}

func (s *shell) command(ctx context.Context, line string) error {
	name, argument, _ := strings.Cut(line, " ")
	switch argument = strings.TrimSpace(argument); name {
	case `\d`, `\dt`:
		return s.server.printTables(ctx, argument, s.query.Get("format"))
	case `\format`:
		wanted, err := s.server.console.chooseFormat(argument)
		if err == nil {
			s.query.Set("format", wanted)
		}
		return err
	case `\?`, `\h`, `\help`:
		s.server.console.note("%s", shellHelp)
		return nil
	}
	return fail(exitRefused, `there is no command %s; \? lists them`, name)
}

// history keeps the shell's entries in ~/.tarn_history, or in the file that TARN_HISTORY names.
type history struct {
	editor  *liner.State
	console *console
	// path is empty if entries are not saved.
	path string
}

func openHistory(editor *liner.State, console *console) *history {
	path, chosen := os.LookupEnv("TARN_HISTORY")
	if home, err := os.UserHomeDir(); err == nil && !chosen {
		path = filepath.Join(home, ".tarn_history")
	}
	h := &history{editor, console, path}
	if path == "" {
		return h
	}
	saved, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		h.giveUp(err)
	}
	for line := range strings.Lines(string(saved)) {
		editor.AppendHistory(strings.TrimSuffix(line, "\n"))
	}
	return h
}

// add saves at once, so that a shell that is killed loses nothing. The editor bounds the length.
func (h *history) add(line string) {
	if h.editor.AppendHistory(line); h.path == "" {
		return
	}
	var all bytes.Buffer
	_, err := h.editor.WriteHistory(&all)
	if err == nil {
		err = os.WriteFile(h.path, all.Bytes(), 0o600)
	}
	if err != nil {
		h.giveUp(err)
	}
}

func (h *history) giveUp(cause error) {
	h.console.note("The history will not be saved: %v", cause)
	h.path = ""
}

// historyEntries puts statements on one line, unless a literal in them has a line break.
func historyEntries(statements sqltext.Statement) []string {
	var line []byte
	for i, token := range statements.Tokens {
		if i > 0 && token.Start > statements.Tokens[i-1].End {
			line = append(line, ' ')
		}
		line = append(line, statements.Token(i)...)
	}
	return strings.Split(string(line), "\n")
}
