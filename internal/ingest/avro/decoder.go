package avro

import (
	"encoding/base64"
	"encoding/binary"
	"math"
	"strconv"

	"github.com/google/uuid"
	"github.com/twmb/avro"

	"tarn/internal/base/fault"
	"tarn/internal/base/format"
	"tarn/internal/ingest/parse"
)

// maxDepth protects the stack. Text that is nested so deeply would be refused as JSON.
const maxDepth = 512

// decoder writes a value as JSON while it reads it, and so can stop at the limit of a row. The library would first
// build all of it, in up to 20,000 times the memory of its bytes. After an error, it reads only zeros.
type decoder struct {
	data, text []byte
	err        error
}

func (d *decoder) fail(reason string, args ...any) {
	if d.data = nil; d.err == nil {
		d.err = fault.Bad(fault.StateBadData, "the Avro does not fit its schema: "+reason, args...)
	}
}

func (d *decoder) isSound() bool {
	if d.err == nil && len(d.text) > parse.MaxRowText {
		d.err = parse.ErrRowTooLarge
	}
	return d.err == nil
}

func (d *decoder) long() int64 {
	value, size := binary.Varint(d.data)
	if size <= 0 {
		d.fail("a number is cut short or too long")
		return 0
	}
	d.data = d.data[size:]
	return value
}

// take returns nil if there are not so many bytes.
func (d *decoder) take(size int64) (taken []byte) {
	switch {
	case size < 0 || size > int64(len(d.data)):
		d.fail("it lacks %d bytes that it should have", size)
	case size > parse.MaxRowText:
		d.data, d.err = nil, parse.ErrRowTooLarge
	default:
		taken, d.data = d.data[:size], d.data[size:]
	}
	return taken
}

// littleEndian reads up to eight bytes.
func (d *decoder) littleEndian(size int64) uint64 {
	var word [8]byte
	copy(word[:], d.take(size))
	return binary.LittleEndian.Uint64(word[:])
}

// choice reads the index of a branch or a symbol.
func (d *decoder) choice(count int) (index int64, isSound bool) {
	if index = d.long(); index < 0 || index >= int64(count) {
		d.fail("it has the index %d, and there are %d to choose from", index, count)
	}
	return index, d.err == nil
}

func (d *decoder) value(l *layout, depth int) {
	if depth > maxDepth {
		d.fail("it is nested too deeply")
	}
	if !d.isSound() {
		return
	}
	switch l.kind {
	case "record", "error":
		d.text = append(d.text, '{')
		for i, field := range l.parts {
			d.comma(i > 0)
			d.text = append(format.AppendString(d.text, l.names[i]), ':')
			d.value(field, depth+1)
		}
		d.text = append(d.text, '}')
	case "array":
		d.text = append(d.text, '[')
		d.elements(l, depth)
		d.text = append(d.text, ']')
	case "map":
		d.text = append(d.text, '{')
		d.elements(l, depth)
		d.text = append(d.text, '}')
	case "union":
		d.union(l, depth)
	default:
		d.scalar(l)
	}
}

func (d *decoder) comma(isNeeded bool) {
	if isNeeded {
		d.text = append(d.text, ',')
	}
}

// elements reads the blocks of an array or a map.
func (d *decoder) elements(l *layout, depth int) {
	start := len(d.text)
	for count := d.long(); count != 0 && d.err == nil; count = d.long() {
		if count < 0 {
			d.long() // The block's size is only for those who skip it.
			if count = -count; count < 0 {
				d.fail("a block has too many elements")
			}
		}
		for ; count > 0 && d.err == nil; count-- {
			if d.comma(len(d.text) > start); l.kind == "map" {
				d.text = append(format.AppendString(d.text, d.take(d.long())), ':')
			}
			d.value(l.parts[0], depth+1)
		}
	}
}

func (d *decoder) union(l *layout, depth int) {
	index, isSound := d.choice(len(l.parts))
	if !isSound {
		return
	}
	branch := l.parts[index]
	if !l.isTagged || branch.kind == "null" {
		d.value(branch, depth+1)
		return
	}
	d.text = append(format.AppendString(append(d.text, '{'), branch.tag), ':')
	d.value(branch, depth+1)
	d.text = append(d.text, '}')
}

func (d *decoder) scalar(l *layout) {
	switch l.kind {
	case "null":
		d.text = append(d.text, "null"...)
	case "boolean":
		value := d.littleEndian(1)
		if value > 1 {
			d.fail("%d is no boolean", value)
		}
		d.text = strconv.AppendBool(d.text, value == 1)
	case "int", "long":
		value := d.long()
		if l.kind == "int" && value != int64(int32(value)) {
			d.fail("%d is no int", value)
		}
		d.text = strconv.AppendInt(d.text, value, 10)
	case "float":
		d.text = appendFloat(d.text, float64(math.Float32frombits(uint32(d.littleEndian(4)))), 32)
	case "double":
		d.text = appendFloat(d.text, math.Float64frombits(d.littleEndian(8)), 64)
	case "string":
		d.text = format.AppendString(d.text, d.take(d.long()))
	case "bytes":
		d.text = appendBytes(d.text, l, d.take(d.long()))
	case "fixed":
		d.text = appendBytes(d.text, l, d.take(int64(l.size)))
	case "enum":
		if index, isSound := d.choice(len(l.names)); isSound {
			d.text = format.AppendString(d.text, l.names[index])
		}
	default:
		d.fail("the type %q is not defined", fault.Excerpt(l.kind))
	}
}

func appendFloat(dst []byte, value float64, bits int) []byte {
	switch {
	case math.IsInf(value, 1):
		return append(dst, "Infinity"...)
	case math.IsInf(value, -1):
		return append(dst, "-Infinity"...)
	}
	return strconv.AppendFloat(dst, value, 'g', -1, bits)
}

// durationBytes hold the months, the days and the milliseconds.
const durationBytes = 12

func appendBytes(dst []byte, l *layout, value []byte) []byte {
	switch {
	case l.logical == "uuid" && len(value) == len(uuid.UUID{}):
		return format.AppendString(dst, uuid.UUID(value).String())
	case l.logical == "duration" && len(value) == durationBytes:
		return format.AppendString(dst, avro.DurationFromBytes(value).String())
	}
	return append(base64.StdEncoding.AppendEncode(append(dst, '"'), value), '"')
}
