package lake

import "tarn/internal/base/schema"

// Version is a table as of one commit. Its Rows may be replaced by others that have the same live rows.
type Version struct {
	Part
	commit schema.Commit
	// name is that of the part in the manifest, or empty for one that has been staged.
	name  string
	isFit bool
}

// plainVersions is for a table that is published without dead rows. While rows are being deleted all the time no
// manifest may be free of them, so it is published as of an earlier one whose files have been rewritten.
type plainVersions struct {
	staged *Version
	// tried is the last commit that a version may have been published of.
	tried schema.Commit
}

func (p Part) isPlain() bool { return p.Definition != nil && p.Definition.Options.IsPlain }

// Installed returns a table as the current manifest has it, or nil.
func (l *Lake) Installed(table schema.TableID) *Version {
	part, isInstalled := l.parts[table]
	if !isInstalled {
		return nil
	}
	return &Version{part.Part, l.commit, part.name, l.isFitToRead(table)}
}

// Stage has the next Publish show a version without Impure files, if its table is plain and has no later one. Its
// files are spared until then.
func (l *Lake) Stage(version *Version) {
	if plain := l.plainOf(version.Definition.ID); plain != nil && version.isFit && version.commit >= plain.tried {
		plain.staged = &Version{Part: version.Part, commit: version.commit}
	}
}

func (l *Lake) plainOf(table schema.TableID) *plainVersions {
	if l.parts[table].isPlain() && l.plain[table] == nil {
		l.plain[table] = &plainVersions{}
	}
	return l.plain[table]
}

func (l *Lake) unstage(table schema.TableID) {
	if plain := l.plain[table]; plain != nil {
		plain.staged = nil
	}
}

func (l *Lake) stagedTables() (tables []*Table) {
	for _, plain := range l.plain {
		if plain.staged != nil {
			tables = append(tables, plain.staged.Rows)
		}
	}
	return tables
}

// nextVersion returns what is to be published of a table, or nil.
func (l *Lake) nextVersion(table schema.TableID) *Version {
	next, plain := l.Installed(table), l.plainOf(table)
	isReady := next.isFit && next.Rows.Outdated(next.Definition) == nil
	switch {
	case plain == nil && isReady:
		return next
	case plain == nil:
		return nil
	case isReady && next.Rows.Impure(next.Definition) == nil:
		plain.staged = nil
	case plain.staged == nil || !plain.staged.isPlain():
		return nil
	default:
		next = plain.staged
	}
	plain.tried = next.commit
	return next
}
