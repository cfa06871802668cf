package schema

import (
	"encoding/json"
	"slices"
)

// Source is a database or a topic whose changes tarn follows.
type Source struct {
	Name string `json:"name"`
	// ID is random, so that it can name things on a server that other databases use too.
	ID string `json:"id"`
	// Connection is a name that the server's flags give an address, which is never stored. Kind is that address's.
	Connection string            `json:"connection"`
	Kind       string            `json:"kind"`
	Options    map[string]string `json:"options,omitempty"`
	// Tables names those that it writes. Some may be yet to be created.
	Tables   []string `json:"tables"`
	IsPaused bool     `json:"paused,omitempty"`
}

// Position says how far a source has come, in the terms of its kind. It is committed with the rows.
type Position struct {
	// At is empty for a source that is to start anew.
	At json.RawMessage `json:"at,omitempty"`
	// Memo is what seldom changes. A commit that gives none keeps the last.
	Memo json.RawMessage `json:"memo,omitempty"`
}

// WithSources returns a catalog that has these in place of c's.
func (c *Catalog) WithSources(version Commit, sources []*Source) *Catalog {
	next := c.Next(version, slices.Clone(c.Tables), c.Views)
	next.Sources = sources
	return next
}

// Source returns the one with this name in any case, or nil.
func (c *Catalog) Source(name string) *Source {
	for _, source := range c.Sources {
		if Fold(source.Name) == Fold(name) {
			return source
		}
	}
	return nil
}
