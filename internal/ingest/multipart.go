package ingest

import (
	"encoding/base64"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"strconv"
	"strings"

	"tarn/internal/base/fault"
)

func errMultipart(cause error) error {
	return fault.Bad(fault.StateBadData, "the multipart body is malformed or cut short: %w", cause)
}

// openParts reads each part of a multipart body as a file.
func (u *unpacker) openParts(input io.Reader, boundary string, layers int) error {
	if boundary == "" {
		return fault.Bad(fault.StateBadData, "the multipart Content-Type has no boundary")
	}
	// mime/multipart takes a body that stops in a part's headers for a whole one, unless its input
	// ends in some error other than io.EOF. The line end lets it see a last boundary that has none.
	parts := multipart.NewReader(io.MultiReader(input, strings.NewReader("\r\n"), abruptEnd{}), boundary)
	var content source
	for number := 1; ; number++ {
		part, err := parts.NextPart()
		if err == io.EOF { //nolint:errorlint // A wrapped io.EOF means that the body is cut short.
			return nil
		} else if err != nil {
			return errMultipart(err)
		}
		name, err := partName(part, number)
		if err != nil {
			return err
		}
		if content.reset(part, nil); strings.EqualFold(part.Header.Get("Content-Transfer-Encoding"), "base64") {
			content.input = base64.NewDecoder(base64.StdEncoding, part)
		}
		u.file.name = name
		err = u.open(content.buffer, parseMedia(part.Header.Get("Content-Type")), layers)
		if err = content.explain(err, errMultipart); err != nil {
			return fmt.Errorf("file %q: %w", fault.Excerpt(name), err)
		}
	}
}

type abruptEnd struct{}

func (abruptEnd) Read([]byte) (int, error) { return 0, io.ErrUnexpectedEOF }

// partName keeps the directories in a file's name, since the parts of a data set may differ in no more.
func partName(part *multipart.Part, number int) (string, error) {
	// A part need not have a disposition.
	disposition, parameters, _ := mime.ParseMediaType(part.Header.Get("Content-Disposition"))
	switch {
	case parameters["filename"] != "":
		return parameters["filename"], nil
	case disposition == "form-data" && part.Header.Get("Content-Type") == "":
		return "", fault.Bad(fault.StateBadData, "the form field %q is not a file; give it a file name, and put options in the URL", fault.Excerpt(parameters["name"]))
	}
	return "part " + strconv.Itoa(number), nil
}
