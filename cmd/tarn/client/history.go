package client

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/peterh/liner"

	"tarn/internal/base/sqltext"
)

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
