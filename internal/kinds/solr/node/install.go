package node

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/belay-run/belay/internal/kinds/membercmd"
	"github.com/belay-run/belay/internal/kinds/solr"
)

const (
	oldestJava = 21
	// jarFolder has Solr's own jars, and ZooKeeper's.
	jarFolder = "server/solr-webapp/webapp/WEB-INF/lib"
)

// software is a Solr on this machine, and a Java that can run it.
type software struct {
	home, version     string
	java, javaVersion string
}

// findSoftware looks where the options say, or else along a PATH.
func (o options) findSoftware(path string) (software, error) {
	places, where := filepath.SplitList(path), "on this cell's PATH, which is "+path
	if o.installation != "" {
		places, where = []string{filepath.Join(o.installation, "bin")}, "in "+o.installation+" on this cell"
	}
	for _, place := range places {
		script, err := filepath.EvalSymlinks(filepath.Join(place, "solr"))
		found := software{home: filepath.Dir(filepath.Dir(script))}
		found.version = jarVersion(found.home, "solr-core")
		if err != nil || !filepath.IsAbs(place) || found.version == "" {
			continue
		}
		if major(found.version) < solr.OldestVersion {
			return found, fmt.Errorf("the Solr in %s is %s; %s %d or newer",
				found.home, found.version, o.byRuntime("install", "use an image of"), solr.OldestVersion)
		}
		if err := found.checkModules(o.modules, o.byRuntime("on this cell", "in this image")); err != nil {
			return found, err
		}
		// A package's own Java lies beside its Solr.
		found.java, found.javaVersion, err = findJava(o.javaHome, append([]string{place}, filepath.SplitList(path)...))
		if err != nil && o.image != "" {
			err = fmt.Errorf("java: none of %d or newer runs from the image's PATH, which is %s; %s",
				oldestJava, path, useOfficial)
		}
		return found, err
	}
	if o.image != "" {
		return software{}, fmt.Errorf("solr: not found on the image's PATH, which is %s; %s", path, useOfficial)
	}
	return software{}, fmt.Errorf("solr: not found %s; install Solr %d, or name its folder in the annotation "+
		"belay.run/installation", where, solr.OldestVersion)
}

const useOfficial = "use the official image, or one built from it"

// byRuntime picks one of two texts: for a Solr that the cell has installed, or for one in an image.
func (o options) byRuntime(installed, inImage string) string {
	if o.image != "" {
		return inImage
	}
	return installed
}

// jarVersion is empty if an installation has no such jar.
func jarVersion(home, name string) string {
	for _, jar := range membercmd.ListFolder(home, jarFolder) {
		version, ok := strings.CutPrefix(strings.TrimSuffix(jar, ".jar"), name+"-")
		if ok && major(version) > 0 {
			return version
		}
	}
	return ""
}

func major(version string) int {
	first, _, _ := strings.Cut(strings.ReplaceAll(version, "-", "."), ".")
	n, _ := strconv.Atoi(first)
	return n
}

func (s software) checkModules(list, where string) error {
	for name := range strings.SplitSeq(list, ",") {
		if _, err := os.Stat(filepath.Join(s.home, "modules", name)); name != "" && err != nil {
			known := membercmd.ListFolder(s.home, "modules")
			return fmt.Errorf("solrModules: Solr %s %s has no module %s; it has %s",
				s.version, where, name, strings.Join(known, ", "))
		}
	}
	return nil
}

var javaVersion = regexp.MustCompile(`version "([^"]+)"`)

// findJava returns the first program that is new enough.
func findJava(home string, places []string) (program, version string, _ error) {
	where := "beside Solr or on this cell's PATH"
	if home != "" {
		places, where = []string{filepath.Join(home, "bin")}, "in "+home+" on this cell"
	}
	problem := "not found " + where
	for _, place := range places {
		program, err := filepath.EvalSymlinks(filepath.Join(place, "java"))
		if err != nil || !filepath.IsAbs(place) {
			continue
		}
		output, err := exec.Command(program, "-Xmx16m", "-version").CombinedOutput()
		switch match := javaVersion.FindSubmatch(output); {
		case err != nil || match == nil:
			problem = fmt.Sprintf("%s does not tell its version (%v, %q)", program, err, bytes.TrimSpace(output))
		case major(string(match[1])) < oldestJava:
			problem = fmt.Sprintf("%s is %s", program, match[1])
		default:
			return program, string(match[1]), nil
		}
	}
	return "", "", fmt.Errorf("java: %s; install Java %d or newer, or name its folder in the annotation "+
		"belay.run/java-home", problem, oldestJava)
}

func (m *member) software() (software, error) { return m.findSoftware(os.Getenv("BELAY_PATH")) }

// checkCanRestart refuses a restart after which the member could not start. It cannot see into another image, or out of
// its own.
func (m *member) checkCanRestart() error {
	if m.image != os.Getenv(solr.ImageVariable) {
		return nil
	}
	if _, err := m.software(); err != nil {
		return fmt.Errorf("it could not start again: %w", err)
	}
	return nil
}
