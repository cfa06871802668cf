package store

import (
	"slices"

	"tarn/internal/base/schema"
	"tarn/internal/base/version"
	"tarn/lake"
	"tarn/tail"
)

// prepare decodes a record and reads what it names, so that applying it cannot fail.
func (l *timeline) prepare(record []byte) ([]section, error) {
	sections, err := decodeRecord(record)
	for _, section := range sections {
		if section.bulk == nil {
			continue
		}
		for _, info := range section.bulk.Files {
			file, err := l.lake.OpenFile(info)
			if err != nil {
				return nil, err
			}
			section.bulk.files = append(section.bulk.files, file)
		}
	}
	return sections, err
}

// apply adds the next commit, which is durable, to a draft (S2).
func (l *timeline) apply(draft *Snapshot, sections []section) {
	draft.Commit++
	for i := range sections {
		switch section := &sections[i]; section.tag {
		case defineSection:
			draft.define(section.definition)
			l.noteTable(section.table)
		case dropSection:
			position, _ := draft.Catalog.Position(section.table)
			draft.Tables[position].Version.End(draft.Commit)
			draft.Tables[position].shared.feed.stop(&l.feeds)
			draft.Tables = slices.Delete(draft.Tables, position, position+1)
			draft.recatalog(draft.Catalog.Views)
		case viewsSection:
			draft.recatalog(section.views)
		case rowsSection:
			before := draft.Table(section.table).Version
			table := draft.change(section.table)
			var last schema.RowID
			for i := range section.entries {
				last = max(last, section.entries[i].ID)
			}
			table.shared.noteRow(last)
			table.active = table.active.Append(draft.Commit, section.entries)
			table.shared.feed.add(&l.feeds, before, table.Version, section.entries)
		case filesSection:
			draft.change(section.table).addFiles(draft.Commit, section.bulk)
		case attachSection:
			draft.change(section.table).attach(draft.Commit, section.attached)
		case markSection:
			shared := draft.Table(section.table).shared
			shared.mu.Lock()
			shared.producers[section.producer] = section.mark
			shared.mu.Unlock()
		}
	}
}

// noteTable keeps an ID that was logged from being given out again. Only recovery finds a new one.
func (l *timeline) noteTable(id schema.TableID) {
	if uint32(id) > l.lastTable.Load() {
		l.lastTable.Store(uint32(id))
	}
}

// change gives a table of a draft its next version.
func (s *Snapshot) change(id schema.TableID) *Table {
	table := s.edit(id)
	if table.Version.Commit != s.Commit {
		table.Version.End(s.Commit)
		table.Version = &version.Version{Commit: s.Commit}
	}
	return table
}

func (s *Snapshot) define(definition *schema.Table) {
	if position, exists := s.Catalog.Position(definition.ID); exists {
		s.change(definition.ID).Table = definition
	} else {
		s.Tables = slices.Insert(s.Tables, position, &Table{
			Table: definition, Version: &version.Version{Commit: s.Commit}, lake: &lake.Table{Through: s.Commit}, shared: newTableState(),
		})
	}
	s.recatalog(s.Catalog.Views)
}

func (s *Snapshot) recatalog(views []*schema.View) {
	s.Catalog = s.Catalog.Next(s.Commit, s.definitions(), views)
}

func (s *Snapshot) definitions() []*schema.Table {
	definitions := make([]*schema.Table, len(s.Tables))
	for i, table := range s.Tables {
		definitions[i] = table.Table
	}
	return definitions
}

// addFiles relies on the table's tail being empty, unless the write resets the table.
func (t *Table) addFiles(commit schema.Commit, bulk *bulkWrite) {
	if bulk.Reset {
		t.lake, t.sealed, t.parked, t.active = &lake.Table{}, nil, parking{}, tail.View{}
	}
	t.lake = t.lake.Changed(commit, bulk.files, bulk.ended)
	t.shared.noteRow(bulk.LastRow)
}
