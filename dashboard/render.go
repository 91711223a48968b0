package dashboard

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"embed"
	"fmt"
	"html/template"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"sync"
)

//go:embed templates assets
var files embed.FS

// reply is a page or a redirect. The zero reply stands for an answer that has been written.
type reply struct {
	status          int // zero is 200
	template, title string
	data            any // what the template takes

	location string
}

func show(template, title string, data any) (reply, error) {
	return reply{template: template, title: title, data: data}, nil
}

func redirect(link string) (reply, error) { return reply{location: link}, nil }

// write fails only before it has written anything.
func (r reply) write(w http.ResponseWriter, v *view) error {
	switch {
	case r.location != "":
		// http.Redirect would make the link absolute, with a path that may have lost its prefix.
		w.Header().Set("Location", r.location)
		w.WriteHeader(http.StatusSeeOther)
	case r.template != "":
		var page bytes.Buffer
		if err := templates()[r.template].Execute(&page, frame{v, r.title, r.data}); err != nil {
			return err
		}
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		w.WriteHeader(cmp.Or(r.status, http.StatusOK))
		_, _ = page.WriteTo(w) // the user may have left
	}
	return nil
}

// frame is what every template is given.
type frame struct {
	*view
	Title string
	Page  any
}

// templates has each page within the layout, by the name of its file.
var templates = sync.OnceValue(func() map[string]*template.Template {
	layout := template.Must(template.New("layout.html").Funcs(template.FuncMap{
		"asset": assetLink, "money": money, "exactMoney": exactMoney, "count": count[int64], "compact": compact[int64],
		"percent": percent, "elapsed": elapsed, "join": strings.Join, "lower": strings.ToLower,
	}).ParseFS(files, "templates/*.html"))

	pages := map[string]*template.Template{}
	names, _ := fs.Glob(files, "templates/pages/*.html") // the pattern is valid
	for _, name := range names {
		pages[strings.TrimSuffix(path.Base(name), ".html")] = template.Must(template.Must(layout.Clone()).ParseFS(files, name))
	}
	return pages
})

var assetTypes = map[string]string{
	"style.css": "text/css; charset=utf-8",
	"script.js": "text/javascript; charset=utf-8",
	"icon.svg":  "image/svg+xml",
}

// assetVersions has a hash of each asset, so that browsers may keep it until it changes.
var assetVersions = sync.OnceValue(func() map[string]string {
	versions := map[string]string{}
	for name := range assetTypes {
		sum := sha256.Sum256(readAsset(name))
		versions[name] = fmt.Sprintf("%x", sum[:6])
	}
	return versions
})

func readAsset(name string) []byte {
	content, _ := files.ReadFile("assets/" + name) // it is embedded
	return content
}

func assetLink(name string) string { return link(nil, "asset", name, "v", assetVersions()[name]) }

func serveAsset(w http.ResponseWriter, r *http.Request, name string) {
	contentType, found := assetTypes[name]
	if !found {
		http.NotFound(w, r)
		return
	}
	if r.URL.Query().Get("v") == assetVersions()[name] { // during an upgrade, a page may come from a newer server
		w.Header().Set("Cache-Control", "private, max-age=31536000, immutable")
	}
	w.Header().Set("Content-Type", contentType)
	_, _ = w.Write(readAsset(name)) //nolint:gosec // an embedded file
}
