package programs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

var (
	machinePackages = strings.Fields(`base-files base-passwd bash busybox-static ca-certificates cloud-init conntrack containerd
		containernetworking-plugins coreutils dash findutils grep iproute2 iptables mawk mount nftables procps runc sed slirp4netns util-linux`)
	imagePackages = strings.Fields("busybox-static catatonit netbase nftables")

	machinePrograms = strings.Fields("kubeadm kubelet kubectl kube-proxy kube-apiserver kube-controller-manager kube-scheduler")
)

// These do what the packages' own scripts would, and put the CNI plugins where Kubernetes' packages do.
const (
	finishMachine = `cp /usr/share/base-passwd/passwd.master /etc/passwd
cp /usr/share/base-passwd/group.master /etc/group
ln -sf mawk /usr/bin/awk
for name in iptables iptables-save iptables-restore ip6tables ip6tables-save ip6tables-restore; do
	ln -sf xtables-nft-multi /usr/sbin/$name
done
mkdir -p /opt/cni /usr/local/bin /usr/lib/modules /etc/cni/net.d
mv /usr/lib/cni /opt/cni/bin
cat /usr/share/ca-certificates/mozilla/*.crt > /etc/ssl/certs/ca-certificates.crt
python3 -m compileall -qq /usr/lib/python3* || true`

	finishImage = `for applet in $(/bin/busybox --list); do [ -e /bin/$applet ] || /bin/busybox ln -s busybox /bin/$applet; done
mkdir -m 1777 -p /tmp`
)

// Machines holds what real machines and their images are made of, apart from Kubernetes.
type Machines struct {
	// Root is a machine's file system, and ImageBase that of the images.
	Root, ImageBase Root
	// Etcd, CoreDNS and Network are the programs of sandbox/cmd.
	Etcd, CoreDNS, Network string
}

// CheckForMachines names each program that real machines need, and that Find cannot fetch.
func CheckForMachines() error {
	_, err := machineCommands()
	for _, name := range []string{"apt-get", "dpkg-deb", "tar", "bash"} {
		if onPath(name) == "" {
			err = errors.Join(err, fmt.Errorf("%s is not on PATH; machines are made of Debian's packages, so use Debian or a system based on it", name))
		}
	}
	return err
}

func machineCommands() (found Machines, err error) {
	dir, err := ownDir()
	if err != nil {
		return found, err
	}
	err = findNear(dir, []program{{"sandbox-etcd", &found.Etcd}, {"sandbox-coredns", &found.CoreDNS}, {"sandbox-network", &found.Network}})
	return found, err
}

func findMachines(ctx context.Context, progress io.Writer) (*Machines, error) {
	found, err := machineCommands()
	if err != nil {
		return nil, err
	}
	found.Root, err = unpackDebian(ctx, "machine", machinePackages, finishMachine, progress)
	if err != nil {
		return nil, err
	}
	found.ImageBase, err = unpackDebian(ctx, "image", imagePackages, finishImage, progress)
	if err != nil {
		return nil, err
	}
	_, err = FindRelease(ctx, DefaultVersion, progress)
	return &found, err
}

var releaseVersion = regexp.MustCompile(`^v\d+\.\d+\.\d+$`)

// FindRelease returns a folder with kubeadm, the kubelet and Kubernetes' other programs, all of one version such as v1.34.3.
func FindRelease(ctx context.Context, version string, progress io.Writer) (string, error) {
	if !releaseVersion.MatchString(version) {
		return "", fmt.Errorf("%q is not a release of Kubernetes; use one such as %s", version, DefaultVersion)
	}
	for _, kubeadm := range []string{onPath(filepath.Join(os.Getenv(dirSetting), "kubeadm")), onPath("kubeadm")} {
		if dir := filepath.Dir(kubeadm); kubeadm != "" && holds(dir, machinePrograms) {
			if out, _ := exec.CommandContext(ctx, kubeadm, "version", "-o", "short").Output(); strings.TrimSpace(string(out)) == version {
				return dir, nil
			}
		}
	}
	return fetchKubernetes(ctx, "kubernetes-node", version, machinePrograms, progress)
}
