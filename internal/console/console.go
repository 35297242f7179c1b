// Package console holds the web console's page and its built files. The source is
// in src; `npm run build` makes dist from it.
package console

import (
	"bytes"
	"crypto/rand"
	"embed"
	"path"
)

//go:embed page.html
var page []byte

//go:embed dist
var dist embed.FS

// Page returns the HTML, and the content security policy to send with it. The
// nonce lets the editor add its style sheet, and is good for nothing else.
func Page() (html []byte, policy string) {
	nonce := rand.Text()
	return bytes.Replace(page, []byte("{nonce}"), []byte(nonce), 1),
		"default-src 'none'; script-src 'self'; style-src 'self' 'nonce-" + nonce + "'; img-src 'self'; connect-src 'self'; " +
			"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
}

// File returns one of the files that the page refers to, or fs.ErrNotExist.
func File(name string) (content []byte, contentType string, err error) {
	content, err = dist.ReadFile("dist/" + name)
	return content, map[string]string{
		".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml", ".txt": "text/plain",
	}[path.Ext(name)] + "; charset=utf-8", err
}
