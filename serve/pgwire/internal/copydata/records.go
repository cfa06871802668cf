package copydata

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"tarn/internal/base/pgtext"
)

// extendLine adds one more line to the record. It gives io.EOF only if there is no byte left.
func (r *Reader) extendLine() error {
	for start := len(r.line); ; {
		piece, err := r.in.ReadSlice('\n')
		switch r.line = append(r.line, piece...); {
		case len(r.line) > maxRecordBytes:
			return errTooLong
		case errors.Is(err, io.EOF) && len(r.line) > start:
			return nil
		case !errors.Is(err, bufio.ErrBufferFull):
			return err
		}
	}
}

func withoutEnding(line []byte) []byte {
	return bytes.TrimSuffix(bytes.TrimSuffix(line, []byte("\n")), []byte("\r"))
}

// startRecord reads a line, and gives io.EOF at the end marker.
func (r *Reader) startRecord() error {
	r.line, r.unescaped, r.fields = r.line[:0], slices.Grow(r.unescaped[:0], 1), r.fields[:0]
	if err := r.extendLine(); err != nil {
		return err
	} else if string(withoutEnding(r.line)) == `\.` {
		return io.EOF
	}
	return nil
}

func (r *Reader) nextText() error {
	if err := r.startRecord(); err != nil {
		return err
	}
	for start, i := 0, 0; len(r.fields) <= len(r.Columns); i++ {
		end := len(withoutEnding(r.line))
		if i < end && r.line[i] == '\\' {
			// A backslash carries the value over the end of a line.
			if i++; i == end {
				if err := r.extendLine(); err != nil {
					return unexpected(err, "it ends with a backslash")
				}
			}
			continue
		} else if i < end && r.line[i] != r.delimiter {
			continue
		}
		if raw, from := r.line[start:min(i, end)], len(r.unescaped); string(raw) == r.null {
			r.fields = append(r.fields, nil)
		} else {
			r.unescaped = pgtext.Unescape(r.unescaped, raw)
			r.fields = append(r.fields, r.unescaped[from:])
		}
		if start = i + 1; i >= end {
			break
		}
	}
	return nil
}

// nextCSV is not encoding/csv, which cannot tell an empty string in quotes from NULL.
func (r *Reader) nextCSV() error {
	if err := r.startRecord(); err != nil {
		return err
	}
	from, inQuotes, hadQuotes := 0, false, false
	for i := 0; len(r.fields) <= len(r.Columns); i++ {
		if inQuotes && i == len(r.line) {
			if err := r.extendLine(); err != nil {
				return unexpected(err, "a quote is never closed")
			}
		}
		switch atEnd := !inQuotes && i >= len(withoutEnding(r.line)); {
		case atEnd, !inQuotes && r.line[i] == r.delimiter:
			value := r.unescaped[from:]
			if !hadQuotes && string(value) == r.null {
				value = nil
			}
			if r.fields, from, hadQuotes = append(r.fields, value), len(r.unescaped), false; atEnd {
				return nil
			}
		case inQuotes && r.line[i] == r.escape && i+1 < len(r.line) && (r.line[i+1] == r.quote || r.line[i+1] == r.escape):
			i++
			r.unescaped = append(r.unescaped, r.line[i])
		case r.line[i] == r.quote:
			inQuotes, hadQuotes = !inQuotes, true
		default:
			r.unescaped = append(r.unescaped, r.line[i])
		}
	}
	return nil
}

// unexpected turns the end of the data into an error, and passes any other on.
func unexpected(err error, problem string) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errFormat("%s", problem)
	}
	return err
}

const signature = "PGCOPY\n\xff\r\n\x00"

// readSignature passes over the flags and the extension that follow the signature.
func (r *Reader) readSignature() error {
	head, err := r.take(len(signature) + 8)
	if err != nil {
		return err
	} else if string(head[:len(signature)]) != signature {
		return errFormat("the data does not start with the signature of binary COPY")
	}
	_, err = r.take(int(binary.BigEndian.Uint32(head[len(signature)+4:])))
	return err
}

// take returns the next bytes, which are valid until the next record.
func (r *Reader) take(size int) ([]byte, error) {
	start := len(r.line)
	if size < 0 || start+size > maxRecordBytes {
		return nil, errTooLong
	}
	r.line = slices.Grow(r.line, size)[:start+size]
	_, err := io.ReadFull(r.in, r.line[start:])
	return r.line[start:], unexpected(err, "the data ends in the middle of it")
}

func (r *Reader) nextBinary() error {
	r.line, r.fields = r.line[:0], r.fields[:0]
	if _, err := r.in.Peek(1); err != nil {
		return err
	}
	head, err := r.take(2)
	if err != nil {
		return err
	}
	count := int16(binary.BigEndian.Uint16(head))
	if count == -1 {
		return io.EOF
	}
	for range count {
		if head, err = r.take(4); err != nil {
			return err
		}
		var value []byte
		if size := int32(binary.BigEndian.Uint32(head)); size != -1 {
			if value, err = r.take(int(size)); err != nil {
				return err
			}
		}
		r.fields = append(r.fields, value)
	}
	return nil
}
