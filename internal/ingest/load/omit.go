package load

import (
	"strconv"
	"strings"

	"tarn/internal/base/fault"
)

// Place is where a row of text starts. Only JSON rows have a number, as they can share a line.
type Place struct{ Line, Row int64 }

// Selector is a way in which the option omit names rows.
type Selector int

// The items 5, row5, last and headers.
const (
	ByLine Selector = iota
	ByRow
	LastRow
	RepeatedHeaders
)

// omission is one item of the option omit. Without a file, it holds for every file.
type omission struct {
	file     string
	selector Selector
	number   int64
}

// Omissions is the option omit. The zero value leaves nothing out.
type Omissions struct {
	// items is as the user wrote them, and index has each one's place in it.
	items []string
	index map[omission]int
	// files has the files that the items name, and "" if an item names none.
	files map[string]bool
}

// ParseOmissions reads the option omit.
func ParseOmissions(items []string) (_ Omissions, valid bool) {
	parsed := Omissions{index: map[omission]int{}, files: map[string]bool{}}
	for _, item := range items {
		label, word := cutLabel(item)
		o := omission{file: label}
		switch word {
		case "last":
			o.selector = LastRow
		case "headers":
			o.selector = RepeatedHeaders
		default:
			digits, isRow := strings.CutPrefix(word, "row")
			if isRow {
				o.selector = ByRow
			}
			var err error
			if o.number, err = strconv.ParseInt(digits, 10, 64); err != nil || o.number < 1 {
				return Omissions{}, false
			}
		}
		if _, repeated := parsed.index[o]; !repeated {
			parsed.index[o], parsed.files[o.file] = len(parsed.items), true
			parsed.items = append(parsed.items, item)
		}
	}
	return parsed, items != nil
}

// Omitting returns the value of the option omit for the row at a place.
func Omitting(file string, at Place) string {
	if at.Row != 0 {
		return Labelled(file, "row"+strconv.FormatInt(at.Row, 10))
	}
	return Labelled(file, strconv.FormatInt(at.Line, 10))
}

// Omitter applies the omissions in one pass over a body.
type Omitter struct {
	Omissions
	// File is the current one, and Active is set if some item holds for it.
	File   string
	Active bool
	opened map[string]bool
	used   map[omission]bool
}

// Open moves on to the next file. Only text has rows that can be named.
func (o *Omitter) Open(name string, text bool) error {
	o.File, o.Active = name, o.files[""] || o.files[name]
	switch {
	case !o.Active:
		return nil
	case !text:
		return fault.Bad(fault.StateBadParameter,
			"omit is for CSV and JSON; in a body of several files, write omit=FILE:LINE")
	case o.opened[name]:
		return fault.Bad(fault.StateBadParameter, "omit names this file, but an earlier one has the same name")
	case o.used == nil:
		o.opened, o.used = map[string]bool{}, map[omission]bool{}
	}
	if name != "" && o.files[name] {
		o.opened[name] = true
	}
	return nil
}

// Takes reports whether an item leaves these rows of the current file out.
func (o *Omitter) Takes(selector Selector, number int64) (taken bool) {
	if !o.Active {
		return false
	}
	for _, file := range [...]string{"", o.File} {
		if _, named := o.index[omission{file, selector, number}]; named {
			o.used[omission{file, selector, number}], taken = true, true
		}
	}
	return taken
}

// CheckUsed refuses a number or a file's name that matched nothing, as it was meant for some row.
func (o *Omitter) CheckUsed() error {
	first := len(o.items)
	for item, position := range o.index {
		if item.number != 0 && !o.used[item] || item.file != "" && !o.opened[item.file] {
			first = min(first, position)
		}
	}
	if first == len(o.items) {
		return nil
	}
	return fault.Bad(fault.StateBadParameter, "omit=%s matches no row of the body", fault.Excerpt(o.items[first]))
}
