package lake

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/google/uuid"

	"tarn/internal/base/durable"
	"tarn/internal/base/schema"
	"tarn/lake/delta"
)

// formatVersion 2 has parked writes and the notes of a shape, 3 objects of marks, 4 dense pages, endpoints, second
// keys and materialized views, and 5 sources, stored names, statistics and erasures. What an earlier version wrote is read as it is.
const formatVersion = 5

// Manifest is the whole database as of one commit.
type Manifest struct {
	Database uuid.UUID     `json:"database"`
	Commit   schema.Commit `json:"commit"`
	// CatalogVersion is the last commit that changed a definition.
	CatalogVersion schema.Commit      `json:"catalog_version"`
	LastTable      schema.TableID     `json:"last_table"`
	Views          []*schema.View     `json:"views,omitempty"`
	Endpoints      []*schema.Endpoint `json:"endpoints,omitempty"`
	Sources        []*schema.Source   `json:"sources,omitempty"`
	// Positions has those of the sources, by ID.
	Positions map[string]*schema.Position `json:"positions,omitempty"`
	Erasures  Erasures                    `json:"erasures,omitempty"`
	// LogPosition is set in a cluster: the commits after Commit come after this place in its log.
	LogPosition *uint64 `json:"log_position,omitempty"`
	Parts       []Part  `json:"-"`
}

// Part is one table in a manifest.
type Part struct {
	Definition *schema.Table `json:"definition"`
	// Version is the last commit that changed the table.
	Version schema.Commit `json:"version"`
	LastRow schema.RowID  `json:"last_row"`
	// Progress is set for a materialized view, once that has any.
	Progress *schema.Progress `json:"progress,omitempty"`
	Marks    Marks            `json:"-"`
	Rows     *Table           `json:"-"`
}

type storedRoot struct {
	Manifest
	PartNames []string `json:"tables"`
	Author    string   `json:"author,omitempty"`
}

type storedPart struct {
	Part
	// Producers overrides the marks in MarkObjects.
	Producers   map[string]uint64 `json:"producers,omitempty"`
	MarkObjects []string          `json:"marks,omitempty"`
	Through     schema.Commit     `json:"through"`
	Files       []storedFile      `json:"files"`
	Attached    *Attachment       `json:"attached,omitempty"`
}

func (p *storedPart) isWhole() bool {
	table := p.Definition
	if table == nil {
		return false
	}
	isOutside := func(position int) bool { return position < 0 || position >= len(table.Columns) }
	whole := !slices.ContainsFunc(table.Key, isOutside)
	for _, index := range table.Indexes {
		whole = whole && !slices.ContainsFunc(index.Key, isOutside)
	}
	for _, column := range slices.Concat(table.Columns, slices.Concat(table.Former...)) {
		whole = whole && column.Type.IsWhole()
	}
	if p.Attached != nil {
		for _, shape := range p.Attached.Shapes {
			whole = whole && shape != nil && !slices.ContainsFunc(shape.Columns, func(column schema.Field) bool { return !column.Type.IsWhole() })
		}
	}
	return whole
}

type storedFile struct {
	FileInfo
	Vector *vectorPlace `json:"deletion_vector,omitempty"`
}

// installedPart lets the next manifest point at a part that has not changed.
type installedPart struct {
	name string
	Part
}

func (p installedPart) equals(next Part) bool {
	return p.Definition == next.Definition && p.Rows == next.Rows && p.Version == next.Version &&
		p.LastRow == next.LastRow && p.Progress == next.Progress && slices.Equal(p.Marks, next.Marks)
}

// envelope is the outside of every JSON object in the lake.
type envelope struct {
	Format   int             `json:"format"`
	Checksum uint32          `json:"crc32c"`
	Body     json.RawMessage `json:"body"`
}

func (l *Lake) putJSON(name string, body []byte) error {
	defer l.release(name)
	return l.put(name, fmt.Appendf(nil, `{"format":%d,"crc32c":%d,"body":%s}`+"\n", formatVersion, crc32.Checksum(body, durable.Castagnoli), body))
}

func (l *Lake) getJSON(name string, into any) error {
	data, err := l.get(name, 0, wholeObject)
	if err != nil {
		return err
	}
	var outer envelope
	switch err := json.Unmarshal(data, &outer); {
	case err == nil && outer.Format > formatVersion:
		return fmt.Errorf("read %s: format %d: %w", l.storage.Locate(name), outer.Format, durable.ErrNewerFormat)
	case err != nil || outer.Format < 1 || outer.Body == nil || crc32.Checksum(outer.Body, durable.Castagnoli) != outer.Checksum:
		return l.damaged(name, "it fails its checksum")
	}
	if err := json.Unmarshal(outer.Body, into); err != nil {
		return l.damaged(name, err.Error())
	}
	return nil
}

// ErrInDoubt marks a failed Install after which either manifest may be in force.
var ErrInDoubt = errors.New("the manifest may or may not be stored")

// Install makes manifest the lake's state, atomically (L1). After ErrInDoubt nothing may be
// collected until an Install succeeds. It leaves each part's Marks as they are stored, for the next to build on.
func (l *Lake) Install(manifest *Manifest) error {
	if l.fenced != nil {
		return l.fenced
	}
	root := storedRoot{Manifest: *manifest, Author: l.writer}
	parts := make(map[schema.TableID]installedPart, len(manifest.Parts))
	for i, part := range manifest.Parts {
		written, err := l.writePart(part)
		if err != nil {
			return err
		}
		parts[part.Definition.ID], manifest.Parts[i].Marks = written, written.Marks
		root.PartNames = append(root.PartNames, written.name)
	}
	body, err := json.Marshal(root)
	if err != nil {
		return err
	}
	if manifest.LogPosition != nil {
		err = l.putAt(*manifest.LogPosition, body)
	} else {
		err = l.putNext(body)
	}
	if err != nil {
		return err
	}
	l.noteInstalled(manifest, parts)
	return nil
}

func (l *Lake) noteInstalled(manifest *Manifest, parts map[schema.TableID]installedPart) {
	l.root, l.commit = manifestName(l.sequence), manifest.Commit
	l.parts, l.installed = parts, map[string]bool{l.root: true}
	for _, part := range manifest.Parts {
		l.installed[parts[part.Definition.ID].name] = true
		for _, name := range part.Marks.names() {
			l.installed[name] = true
		}
		for _, file := range part.Rows.Files {
			for _, name := range file.objectsWithVector() {
				l.installed[name] = true
			}
		}
	}
}

func (l *Lake) writePart(part Part) (_ installedPart, err error) {
	table := part.Definition.ID
	if l.parts[table].equals(part) {
		return l.parts[table], nil
	}
	if err := l.writeVectors(table, part.Rows.Files); err != nil {
		return installedPart{}, err
	}
	if part.Marks, err = l.writeMarks(table, part.Marks); err != nil {
		return installedPart{}, err
	}
	stored := storedPart{
		Part: part, Producers: part.Marks.inline(), MarkObjects: part.Marks.names(),
		Through: part.Rows.Through, Attached: part.Rows.Attached,
	}
	for _, file := range part.Rows.Files {
		stored.Files = append(stored.Files, storedFile{file.FileInfo, file.vector.Load()})
	}
	body, err := json.Marshal(stored)
	if err != nil {
		return installedPart{}, err
	}
	name := tableObject(table, "table-"+rand.Text()+".json")
	return installedPart{name, part}, l.putJSON(name, body)
}

// writeVectors stores all the deletion vectors that are new in one object.
func (l *Lake) writeVectors(table schema.TableID, files []*File) (err error) {
	name := tableObject(table, delta.VectorName(uuid.New()))
	data := []byte{bitmapFileVersion}
	places := map[*File]*vectorPlace{}
	for _, file := range files {
		if file.vector.Load() != nil || !file.hasDeadRows() {
			continue
		}
		offset := len(data)
		if data, err = delta.AppendBitmap(data, file.deletedPositions()); err != nil {
			return err
		}
		places[file] = &vectorPlace{name, int64(offset), int64(len(data) - offset)}
	}
	if len(places) == 0 {
		return nil
	}
	defer l.release(name)
	if err := l.put(name, data); err != nil {
		return err
	}
	for file, place := range places {
		file.vector.Store(place)
	}
	return nil
}

// load makes a stored manifest the current one.
func (l *Lake) load(sequence uint64, known knownObjects) (*Manifest, error) {
	root, parts, err := l.readManifest(manifestName(sequence), known)
	if err != nil {
		return nil, err
	}
	l.sequence, l.author = sequence, root.Author
	l.noteInstalled(&root.Manifest, parts)
	return &root.Manifest, nil
}

func (l *Lake) readRoot(name string) (*storedRoot, error) {
	root := &storedRoot{}
	return root, l.getJSON(name, root)
}

func (l *Lake) readManifest(name string, known knownObjects) (*storedRoot, map[schema.TableID]installedPart, error) {
	root, err := l.readRoot(name)
	if err != nil {
		return nil, nil, err
	}
	parts := make(map[schema.TableID]installedPart, len(root.PartNames))
	for _, name := range root.PartNames {
		part, isKnown := known.parts[name]
		if !isKnown {
			if part, err = l.readPart(name, known); err != nil {
				return nil, nil, err
			}
		}
		parts[part.Definition.ID] = part
		root.Parts = append(root.Parts, part.Part)
	}
	return root, parts, nil
}

func (l *Lake) readPart(name string, known knownObjects) (_ installedPart, err error) {
	var stored storedPart
	if err := l.getJSON(name, &stored); err != nil {
		return installedPart{}, err
	}
	if !stored.isWhole() {
		return installedPart{}, l.damaged(name, "it defines no table, or only a part of one")
	}
	if stored.Marks, err = l.readMarks(&stored, known); err != nil {
		return installedPart{}, err
	}
	stored.Rows = &Table{Through: stored.Through, Attached: stored.Attached}
	for _, entry := range stored.Files {
		file, err := l.loadFile(entry, known)
		if err != nil {
			return installedPart{}, err
		}
		stored.Rows.Files = append(stored.Rows.Files, file)
	}
	return installedPart{name, stored.Part}, nil
}

func (l *Lake) loadFile(stored storedFile, known knownObjects) (file *File, err error) {
	if file = known.files[stored.Name]; file == nil {
		file, err = l.OpenFile(stored.FileInfo)
	} else if place := file.vector.Load(); place != nil && stored.Vector != nil && *place == *stored.Vector {
		return file, nil
	} else {
		file = &File{content: file.content, live: file.ids}
	}
	if err != nil || stored.Vector == nil {
		return file, err
	}
	positions, err := l.readBitmap(stored.Vector.Name, stored.Vector.Offset, stored.Vector.Bytes)
	if err != nil {
		return nil, err
	}
	if !positions.IsEmpty() && positions.Maximum() >= uint64(file.Rows) {
		return nil, l.damaged(stored.Vector.Name, "it has the deletions of another file")
	}
	file.applyVector(positions)
	file.vector.Store(stored.Vector)
	return file, nil
}
