package node

import (
	"context"

	"tarn/internal/base/schema"
	"tarn/internal/node/access"
	"tarn/internal/store/attach"
)

// Attachment describes an attached table as of a commit.
type Attachment struct {
	Rows   int64         `json:"rows"`
	Commit schema.Commit `json:"commit"`
	*attach.Status
}

// Attach makes a read-only table of files.
func (n *Node) Attach(caller *Caller, name []byte, source schema.External, key []string) (Attachment, error) {
	return n.changeAttached(caller, Attaching, name, func(ctx context.Context) error {
		return n.attached.Attach(ctx, string(name), source, key)
	})
}

// Refresh brings an attached table to its files.
func (n *Node) Refresh(caller *Caller, name []byte) (Attachment, error) {
	return n.changeAttached(caller, Refreshing, name, func(ctx context.Context) error {
		table, err := findTable(n.store.Head(), name)
		if err != nil {
			return err
		}
		return n.attached.Refresh(ctx, table.Table)
	})
}

// AttachProgress says how far the attaching and refreshing that is under way has come.
func (n *Node) AttachProgress(caller *Caller) ([]attach.Progress, error) {
	if err := n.Admit(caller, Action{"the progress of attaching", access.Reader}); err != nil {
		return nil, err
	}
	return n.attached.Progress(), nil
}

func (n *Node) changeAttached(caller *Caller, action Action, name []byte, change func(context.Context) error) (Attachment, error) {
	if err := n.Admit(caller, action); err != nil {
		return Attachment{}, err
	}
	ctx, done := caller.context()
	defer done()
	if err := change(ctx); err != nil {
		return Attachment{}, err
	}
	snapshot := n.store.Acquire()
	defer snapshot.Release()
	table, err := findTable(snapshot, name)
	if err != nil {
		return Attachment{}, err
	}
	rows, err := snapshot.Count(table)
	return Attachment{rows, snapshot.Commit, n.attached.Status(table)}, err
}
