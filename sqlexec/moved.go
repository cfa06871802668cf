package sqlexec

import (
	"tarn/lake"
	"tarn/lake/filetype"
)

// Deprecated: use filetype.Type.
type FileType = filetype.Type

// Deprecated: use filetype.Of.
func FileTypeOf(shape *lake.Shape, position int) FileType { return filetype.Of(shape, position) }

// Deprecated: use filetype.Inspected.
func Inspected(file *lake.AttachedFile) bool { return filetype.Inspected(file) }
