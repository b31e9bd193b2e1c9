// Command vcsim is govmomi's simulator of a vCenter, on loopback, with any login. Nothing boots in it, so it gives an address
// to each virtual machine that is powered on, as VMware's tools would report one.
package main

import (
	"context"
	"crypto/tls"
	"flag"
	"fmt"
	"log"
	"net/url"
	"time"

	"github.com/vmware/govmomi"
	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/simulator"
	_ "github.com/vmware/govmomi/vapi/cluster/simulator"
	_ "github.com/vmware/govmomi/vapi/simulator"
	"github.com/vmware/govmomi/view"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/types"
)

func main() {
	port := flag.Int("port", 0, "the port to listen on")
	flag.Parse()
	log.Fatal(run(context.Background(), *port))
}

func run(ctx context.Context, port int) error {
	model := simulator.VPX()
	if err := model.Create(); err != nil {
		return err
	}
	model.Service.TLS, model.Service.RegisterEndpoints = new(tls.Config), true
	model.Service.Listen = &url.URL{Host: fmt.Sprint("127.0.0.1:", port)}
	client, err := govmomi.NewClient(ctx, model.Service.NewServer().URL, true)
	if err != nil {
		return err
	}
	all, err := view.NewManager(client.Client).CreateContainerView(ctx, client.ServiceContent.RootFolder, []string{"VirtualMachine"}, true)
	if err != nil {
		return err
	}
	for next, known := 1, -1; ; time.Sleep(500 * time.Millisecond) {
		var machines []mo.VirtualMachine
		if err := all.Retrieve(ctx, []string{"VirtualMachine"}, []string{"name", "runtime", "guest"}, &machines); err != nil {
			log.Print(err) // A machine may have been deleted meanwhile.
			continue
		}
		if len(machines) != known {
			known = len(machines)
			fmt.Println("virtual machines:", known)
		}
		for _, m := range machines {
			if m.Runtime.PowerState != types.VirtualMachinePowerStatePoweredOn || m.Guest.IpAddress != "" {
				continue
			}
			next++
			if err := giveAddress(ctx, object.NewVirtualMachine(client.Client, m.Self), fmt.Sprint("192.0.2.", next)); err != nil {
				log.Print(m.Name, ": ", err)
			}
		}
	}
}

// giveAddress customizes the guest, which the simulator applies at the next power-on.
func giveAddress(ctx context.Context, vm *object.VirtualMachine, address string) error {
	customize := func(ctx context.Context) (*object.Task, error) {
		return vm.Customize(ctx, types.CustomizationSpec{
			Identity:      &types.CustomizationLinuxPrep{HostName: &types.CustomizationVirtualMachineName{}},
			NicSettingMap: []types.CustomizationAdapterMapping{{Adapter: types.CustomizationIPSettings{Ip: &types.CustomizationFixedIp{IpAddress: address}}}},
		})
	}
	for _, start := range []func(context.Context) (*object.Task, error){vm.PowerOff, customize, vm.PowerOn} {
		task, err := start(ctx)
		if err == nil {
			err = task.Wait(ctx)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
