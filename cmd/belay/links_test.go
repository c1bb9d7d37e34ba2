package main

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

var (
	codeBlock     = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	inlineCode    = regexp.MustCompile("``.*?``|`[^`]*`")
	linkTarget    = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	headingText   = regexp.MustCompile(`(?m)^#+ (.*)`)
	notInAnAnchor = regexp.MustCompile(`[^\pL\pN _-]`)
)

// anchors names a page's headings as GitHub does, which numbers those that repeat.
func anchors(page string) []string {
	var names []string
	repeats := map[string]int{}
	for _, heading := range headingText.FindAllStringSubmatch(codeBlock.ReplaceAllString(page, ""), -1) {
		words := notInAnAnchor.ReplaceAllString(strings.ToLower(heading[1]), "")
		name := strings.ReplaceAll(words, " ", "-")
		if repeats[words] > 0 {
			name = fmt.Sprintf("%s-%d", name, repeats[words])
		}
		repeats[words]++
		names = append(names, name)
	}
	return names
}

// resolves reports whether a link from a page leads to a file, and to a heading there if it names one.
func resolves(files fs.FS, page, link string) bool {
	file, anchor, hasAnchor := strings.Cut(link, "#")
	target := page
	if file != "" {
		target = path.Join(path.Dir(page), file)
	}
	if !hasAnchor {
		_, err := fs.Stat(files, target)
		return err == nil
	}
	text, err := fs.ReadFile(files, target)
	return err == nil && slices.Contains(anchors(string(text)), anchor)
}

// brokenLinks lists the relative links of a page that lead nowhere.
func brokenLinks(t *testing.T, files fs.FS, page string) []string {
	t.Helper()
	text, err := fs.ReadFile(files, page)
	if err != nil {
		t.Fatal(err)
	}
	prose := inlineCode.ReplaceAllString(codeBlock.ReplaceAllString(string(text), ""), "")
	var broken []string
	for _, link := range linkTarget.FindAllStringSubmatch(prose, -1) {
		if !strings.Contains(link[1], "://") && !resolves(files, page, link[1]) {
			broken = append(broken, link[1])
		}
	}
	return broken
}

func TestEveryLinkInTheDocsResolves(t *testing.T) {
	repository := os.DirFS("../..")
	pages := []string{"README.md", "CONTRIBUTING.md", "CHANGELOG.md"}
	err := fs.WalkDir(repository, "docs", func(file string, _ fs.DirEntry, err error) error {
		if path.Ext(file) == ".md" {
			pages = append(pages, file)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, page := range pages {
		for _, link := range brokenLinks(t, repository, page) {
			t.Errorf("%s links to %s, which does not exist", page, link)
		}
	}
}

func TestALinkToAMissingFileOrHeadingIsFound(t *testing.T) {
	files := fstest.MapFS{
		"b.md": {Data: []byte("# A cell's `name`\n# Twice\n# Twice\n```sh\n# comment\n```\n")},
		"docs/a.md": {Data: []byte("# Top\n" +
			"[1](#top) [`2`](../b.md#a-cells-name) [3](../b.md#twice-1) [4](https://example.com) `[5](code)`\n" +
			"[6](b.md) [7](#twice) [8](../b.md#comment)\n")},
	}
	want := []string{"b.md", "#twice", "../b.md#comment"}
	if got := brokenLinks(t, files, "docs/a.md"); !slices.Equal(got, want) {
		t.Errorf("the broken links are %q, want %q", got, want)
	}
}
