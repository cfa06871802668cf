package ingest

import (
	"strconv"
	"strings"

	"tarn/internal/base/fault"
)

// place is where a row of text starts. Only JSON rows have a number, as they can share a line.
type place struct{ line, row int64 }

// rowSelector is a way in which the option omit names rows.
type rowSelector int

const (
	byLine rowSelector = iota
	byRow
	lastRow
	repeatedHeaders
)

// omission is one item of the option omit. Without a file, it holds for every file.
type omission struct {
	file     string
	selector rowSelector
	number   int64
}

// omissions is the option omit. The zero value leaves nothing out.
type omissions struct {
	// items is as the user wrote them, and index has each one's place in it.
	items []string
	index map[omission]int
	// files has the files that the items name, and "" if an item names none.
	files map[string]bool
}

func parseOmissions(items []string) (_ omissions, valid bool) {
	parsed := omissions{index: map[omission]int{}, files: map[string]bool{}}
	for _, item := range items {
		label, word := cutLabel(item)
		o := omission{file: label}
		switch word {
		case "last":
			o.selector = lastRow
		case "headers":
			o.selector = repeatedHeaders
		default:
			digits, isRow := strings.CutPrefix(word, "row")
			if isRow {
				o.selector = byRow
			}
			var err error
			if o.number, err = strconv.ParseInt(digits, 10, 64); err != nil || o.number < 1 {
				return omissions{}, false
			}
		}
		if _, repeated := parsed.index[o]; !repeated {
			parsed.index[o], parsed.files[o.file] = len(parsed.items), true
			parsed.items = append(parsed.items, item)
		}
	}
	return parsed, items != nil
}

// omitting returns the value of the option omit for the row at a place.
func omitting(file string, at place) string {
	if at.row != 0 {
		return labelled(file, "row"+strconv.FormatInt(at.row, 10))
	}
	return labelled(file, strconv.FormatInt(at.line, 10))
}

// omitter applies the omissions in one pass over a body.
type omitter struct {
	omissions
	// file is the current one, and active is set if some item holds for it.
	file   string
	active bool
	opened map[string]bool
	used   map[omission]bool
}

// open moves on to the next file. Only text has rows that can be named.
func (o *omitter) open(name string, text bool) error {
	o.file, o.active = name, o.files[""] || o.files[name]
	switch {
	case !o.active:
		return nil
	case !text:
		return fault.Bad(fault.StateBadParameter, "omit is for CSV and JSON; in a body of several files, write omit=FILE:LINE")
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

// takes reports whether an item leaves these rows of the current file out.
func (o *omitter) takes(selector rowSelector, number int64) (taken bool) {
	if !o.active {
		return false
	}
	for _, file := range [...]string{"", o.file} {
		if _, named := o.index[omission{file, selector, number}]; named {
			o.used[omission{file, selector, number}], taken = true, true
		}
	}
	return taken
}

// checkUsed refuses a number or a file's name that matched nothing, as it was meant for some row.
func (o *omitter) checkUsed() error {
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
