package tenants

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A style is how a panel's values reach the server.
type style int

const (
	literals   style = iota // in the text
	parameters              // as named parameters
	postgres                // as the parameters of a prepared statement; where HTTP must do, as named ones
)

// A Panel is a query in which $name stands for a value that each request draws. Its ORDER BY leaves no ties.
// Only the columns that isRounded names may depend on the order in which numbers were added.
type Panel struct {
	Name string

	style style
	sql   string
	// The text is pieces[0], the value of slots[0], pieces[1], and so on. names has each slot once.
	pieces, slots, names []string
	quotedSQL            string
}

var slotPattern = regexp.MustCompile(`\$[a-z]+`)

func panel(name string, s style, sql string) *Panel {
	sql = strings.Join(strings.Fields(sql), " ")
	p := &Panel{Name: name, style: s, sql: sql, pieces: slotPattern.Split(sql, -1), quotedSQL: strconv.Quote(sql)}
	for _, slot := range slotPattern.FindAllString(sql, -1) {
		p.slots = append(p.slots, slot[1:])
		if !slices.Contains(p.names, slot[1:]) {
			p.names = append(p.names, slot[1:])
		}
	}
	return p
}

func (p *Panel) readsClock() bool { return strings.Contains(p.sql, "now()") }

// appendBody appends the body of a request to /sql.
func (p *Panel) appendBody(dst []byte, v *values) []byte {
	if p.style == literals {
		for i, slot := range p.slots {
			dst = v.append(append(dst, p.pieces[i]...), slot, inSQL)
		}
		return append(dst, p.pieces[len(p.slots)]...)
	}
	dst = append(append(append(dst, `{"sql":`...), p.quotedSQL...), `,"params":{`...)
	for i, name := range p.names {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = v.append(append(append(append(dst, '"'), name...), `":`...), name, inJSON)
	}
	return append(dst, "}}"...)
}

// numberedSQL has $1 for the first of names, and so on.
func (p *Panel) numberedSQL() string {
	return slotPattern.ReplaceAllStringFunc(p.sql, func(slot string) string {
		return "$" + strconv.Itoa(1+slices.Index(p.names, slot[1:]))
	})
}

// A Board is panels that draw their values alike.
type Board struct {
	Panels []*Panel
	draw   func(*values)
}

// OverPostgres reports whether the board is one panel that is meant for that protocol.
func (b Board) OverPostgres() bool { return len(b.Panels) == 1 && b.Panels[0].style == postgres }

// Only keeps the named panels, or all if none is named.
func (b Board) Only(names ...string) Board {
	b.Panels = slices.DeleteFunc(slices.Clone(b.Panels), func(p *Panel) bool {
		return len(names) > 0 && !slices.Contains(names, p.Name)
	})
	return b
}

// PanelNames has those of all boards.
func PanelNames() (names []string) {
	for _, p := range slices.Concat(Varied.Panels, Sliding.Panels, OneText.Panels, Unaided.Panels) {
		names = append(names, p.Name)
	}
	return names
}
