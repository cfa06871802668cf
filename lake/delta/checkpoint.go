package delta

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/parquet-go/parquet-go"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/base/shred"
)

// actions lists the rows of the snapshot's checkpoint.
func (s *Snapshot) actions() []Action {
	actions := []Action{{Protocol: s.Protocol}, {Metadata: s.Metadata}}
	for _, name := range slices.Sorted(maps.Keys(s.Files)) {
		actions = append(actions, Action{Add: s.Files[name]})
	}
	for _, key := range slices.Sorted(maps.Keys(s.Removed)) {
		actions = append(actions, Action{Remove: s.Removed[key]})
	}
	return actions
}

// EncodeCheckpoint returns the content of a checkpoint in one part.
func (s *Snapshot) EncodeCheckpoint() ([]byte, error) {
	var content bytes.Buffer
	plainText := parquet.DefaultEncodingFor(parquet.ByteArray, &parquet.Plain)
	err := parquet.Write(&content, s.actions(), parquet.Compression(&parquet.Snappy), plainText)
	return content.Bytes(), err
}

// LastCheckpoint returns the content of LastCheckpointName for a snapshot that is a whole checkpoint.
func (s *Snapshot) LastCheckpoint(version int64) []byte {
	const form = `{"version":%d,"size":%d,"numOfAddFiles":%d}` + "\n"
	return fmt.Appendf(nil, form, version, 2+len(s.Files)+len(s.Removed), len(s.Files))
}

// LastCheckpointVersion reads the version in what LastCheckpoint returned.
func LastCheckpointVersion(content []byte) (version int64, sound bool) {
	var last struct{ Version *int64 }
	if json.Unmarshal(content, &last) != nil || last.Version == nil {
		return 0, false
	}
	return *last.Version, true
}

// checkpointColumns follows from Action, so that every field is read: the next checkpoint is written
// from them. It leaves out Info, the first, which is only in commits.
var checkpointColumns = typeOf(reflect.TypeFor[Action]()).Fields[1:]

var scalars = map[reflect.Kind]schema.Kind{
	reflect.Bool: schema.Boolean, reflect.String: schema.Varchar,
	reflect.Int32: schema.Integer, reflect.Int64: schema.BigInt,
}

// typeOf describes a part of an Action. A checkpoint has the same names as the JSON of a commit.
func typeOf(t reflect.Type) schema.Type {
	switch t.Kind() {
	case reflect.Pointer:
		return typeOf(t.Elem())
	case reflect.Slice:
		return schema.ListOf(typeOf(t.Elem()))
	case reflect.Map:
		return schema.MapOf(typeOf(t.Key()), typeOf(t.Elem()))
	case reflect.Struct:
		described := schema.Type{Kind: schema.Struct}
		for field := range t.Fields() {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			described.Fields = append(described.Fields, schema.Field{Name: name, Type: typeOf(field.Type)})
		}
		return described
	}
	return schema.Type{Kind: scalars[t.Kind()]}
}

func decodeCheckpoint(data []byte) (actions []Action, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("it is not a sound checkpoint: %v", cause)
		}
	}()
	layout, err := shred.NewLayout(checkpointColumns, shred.Mapping{})
	if err != nil {
		return nil, err
	}
	reader, err := shred.NewReader(bytes.NewReader(data), int64(len(data)), layout)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, reader.Close()) }()
	var fields []byte
	var action Action
	for position := range reader.Rows {
		if _, err = reader.MoveTo(position); err == nil {
			fields, err = reader.AppendRow(fields[:0])
		}
		if err != nil {
			return nil, err
		}
		// Each member of a row gets an Action of its own.
		for i := range checkpointColumns {
			if decode(reflect.ValueOf(&action).Elem().Field(1+i), &checkpointColumns[i].Type, row.At(fields, i)) {
				actions, action = append(actions, action), Action{}
			}
		}
	}
	return actions, nil
}

// essential names the fields without which a struct counts as NULL, whatever its writer has marked.
var essential = map[string]bool{"minReaderVersion": true, "schemaString": true, "path": true, "storageType": true}

// decode sets target, whose typeOf is t, and reports whether the value is not NULL.
func decode(target reflect.Value, t *schema.Type, value []byte) bool {
	if value == nil {
		return false
	}
	switch target.Kind() {
	case reflect.Pointer:
		pointer := reflect.New(target.Type().Elem())
		if !decode(pointer.Elem(), t, value) {
			return false
		}
		target.Set(pointer)
	case reflect.Struct:
		for i := range t.Fields {
			var part []byte
			part, value = row.Next(value)
			if !decode(target.Field(i), &t.Fields[i].Type, part) && essential[t.Fields[i].Name] {
				return false
			}
		}
	case reflect.Slice:
		for _, element := range row.Split(nil, value) {
			target.Set(reflect.Append(target, reflect.ValueOf(string(element))))
		}
	case reflect.Map:
		var entries map[string]string
		for entry := range slices.Chunk(row.Split(nil, value), 2) {
			if entries == nil {
				entries = map[string]string{}
			}
			entries[string(entry[0])] = string(entry[1])
		}
		target.Set(reflect.ValueOf(entries))
	case reflect.String:
		target.SetString(string(value))
	case reflect.Bool:
		target.SetBool(row.Bool(value))
	default:
		target.SetInt(row.Int(value))
	}
	return true
}
