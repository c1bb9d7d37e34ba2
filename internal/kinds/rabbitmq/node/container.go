package node

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/belay-run/belay/internal/kinds/membercmd"
	"github.com/belay-run/belay/internal/kinds/rabbitmq"
)

// This file is what differs for a node that runs from an image.

const (
	imageConf = "/etc/rabbitmq/rabbitmq.conf"
	// mergedConf, under $BELAY_VOLUME, links to the image's settings and the member's.
	mergedConf = rabbitmq.RunFolder + "/conf.d"
)

// home is the folder with the Erlang cookie. Erlang refuses a cookie that other users can read. Every user of a
// container can read the member's files, so there the cookie is copied to the run folder.
func (m member) home() string {
	if membercmd.Contained() {
		return m.path(rabbitmq.RunFolder)
	}
	return m.files
}

func (m member) confFolder() string {
	if membercmd.Contained() {
		return m.path(mergedConf)
	}
	return m.file(rabbitmq.ConfFolder)
}

// advancedFile is the image's, unless the member has one.
func (m member) advancedFile() string {
	own := m.file(rabbitmq.AdvancedFile)
	if _, err := os.Stat(own); err != nil && membercmd.Contained() {
		return "/" + rabbitmq.AdvancedFile
	}
	return own
}

// addContainerFiles adds to the files of the run folder, which are by their paths under $BELAY_VOLUME.
func (m member) addContainerFiles(files map[string]string) error {
	cookie, err := os.ReadFile(m.file(rabbitmq.CookieFile))
	hostname, nameErr := os.Hostname()
	if err := errors.Join(err, nameErr); err != nil {
		return err
	}
	if !m.published.Is4() {
		return errors.New("the list of members has no IPv4 address for this one")
	}
	files[filepath.Join(rabbitmq.RunFolder, rabbitmq.CookieFile)] = string(cookie)
	files[confFile] += fmt.Sprintf("stream.advertised_host = %[1]s\nstream.advertised_tls_host = %[1]s\n", m.published)
	// A stream's replica has its leader connect to whatever its host's name stands for.
	files[inetFile] = fmt.Sprintf("{host, %s, [%q]}.\n", erlangAddress(m.published), hostname) + files[inetFile]
	return m.mergeConf()
}

// mergeConf links the image's and the member's settings into one folder. Where both have a file of one name, the
// member's wins, as a mount would.
func (m member) mergeConf() error {
	targets := map[string]string{}
	if _, err := os.Stat(imageConf); err == nil {
		targets["00-rabbitmq.conf"] = imageConf
	}
	for _, root := range []string{"/", m.files} {
		found, _ := filepath.Glob(filepath.Join(root, rabbitmq.ConfFolder, "*.conf")) // The pattern is valid.
		for _, file := range found {
			targets[filepath.Base(file)] = file
		}
	}
	if err := os.Mkdir(m.confFolder(), 0o700); err != nil {
		return err
	}
	for name, target := range targets {
		text, err := os.ReadFile(target)
		if err == nil && !strings.HasPrefix(target, m.files) {
			err = rabbitmq.CheckContainerConfig(string(text))
		}
		if err == nil {
			err = os.Symlink(target, filepath.Join(m.confFolder(), name))
		}
		if err != nil {
			return fmt.Errorf("%s: %w", target, err)
		}
	}
	return nil
}
