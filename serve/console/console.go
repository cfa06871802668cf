// Package console holds the files of the web page that a server shows at its root. The page uses
// only the public HTTP API.
package console

import (
	"embed"
	"path"
)

//go:embed static
var files embed.FS

// Page is the name of the file that the others belong to.
const Page = "index.html"

// Policy is the Content-Security-Policy that the page is written for. Trusted types with no policy
// make it an error to parse a string as HTML, so a user's value can only ever become text.
const Policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// contentTypes does not come from package mime, which lets the machine's own tables overrule it.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8", ".css": "text/css; charset=utf-8", ".js": "text/javascript; charset=utf-8", ".svg": "image/svg+xml",
}

// File returns one of the files, if there is one of this name.
func File(name string) (content []byte, contentType string, found bool) {
	content, err := files.ReadFile("static/" + name)
	return content, contentTypes[path.Ext(name)], err == nil
}
