package format

import (
	"mime"
	"slices"
	"strconv"
	"strings"
)

// ByName returns the format with this name, or nil.
func ByName(name string) *Format {
	for _, format := range formats {
		if format.Name == name {
			return format
		}
	}
	return nil
}

// Names lists the names that ByName knows.
func Names() []string {
	names := make([]string, len(formats))
	for i, format := range formats {
		names[i] = format.Name
	}
	return names
}

// ByAccept returns the format that an Accept header ranks highest, or nil if it leaves the choice
// to the server: it names none of the formats, or ranks */* above those that it names.
// Among equals the first in the header wins.
func ByAccept(header string) *Format {
	if header == "" || header == "*/*" {
		return nil
	}
	var best *Format
	var bestQuality, anyQuality float64
	for mediaRange := range strings.SplitSeq(header, ",") {
		mediaType, quality := parseMediaRange(mediaRange)
		if mediaType == "*/*" {
			anyQuality = quality
		} else if format := byMediaType(mediaType); format != nil && quality > bestQuality {
			best, bestQuality = format, quality
		}
	}
	if anyQuality > bestQuality {
		return nil
	}
	return best
}

// parseMediaRange gives a malformed range the quality 0, which is not acceptable.
func parseMediaRange(text string) (mediaType string, quality float64) {
	mediaType, parameters, err := mime.ParseMediaType(text)
	if err != nil {
		return "", 0
	}
	weight, weighted := parameters["q"]
	if !weighted {
		return mediaType, 1
	}
	if quality, err = strconv.ParseFloat(weight, 64); err == nil && quality >= 0 && quality <= 1 {
		return mediaType, quality
	}
	return "", 0
}

func byMediaType(mediaType string) *Format {
	for _, format := range formats {
		if slices.Contains(format.mediaTypes, mediaType) {
			return format
		}
	}
	return nil
}
