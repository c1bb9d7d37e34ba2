package cli

import (
	"errors"
	"fmt"
	"html"
	"os"
	"os/exec"
	"runtime"
	"syscall"
)

// openBrowser opens a login link, and returns the file that it made for that, which the caller removes. On a machine
// without a desktop it does nothing.
//
// Every user of a machine can read command lines, so the browser is given a private page that leads to the link.
func openBrowser(link string) (page string, err error) {
	opener := "open"
	if runtime.GOOS != "darwin" {
		opener = "xdg-open"
		if os.Getenv("DISPLAY")+os.Getenv("WAYLAND_DISPLAY") == "" {
			return "", nil
		}
	}
	page, err = writeRedirectPage(link)
	if err != nil {
		return page, err
	}
	command := exec.Command(opener, page)
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // Ctrl-C must not close the browser.
	if err := command.Start(); err != nil {
		return page, err
	}
	go func() { _ = command.Wait() }()
	return page, nil
}

// writeRedirectPage makes a file that only this user can read. It is in the home folder and not hidden, because a
// browser in a snap, as on Ubuntu, can read neither /tmp nor hidden files.
func writeRedirectPage(link string) (string, error) {
	home, err := os.UserHomeDir()
	if err != nil {
		return "", err
	}
	file, err := os.CreateTemp(home, "belay-login-*.html")
	if err != nil {
		return "", err
	}
	const text = `<!doctype html>
<title>belay</title>
<meta http-equiv="refresh" content="0; url=%[1]s">
<a href="%[1]s">Open the dashboard</a>
`
	_, err = fmt.Fprintf(file, text, html.EscapeString(link))
	return file.Name(), errors.Join(err, file.Close())
}
