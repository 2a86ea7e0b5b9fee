%global gpu_targets gfx90a;gfx1100
%global bake scons %{?_smp_mflags} GPU_TARGETS='%{gpu_targets}' version=%{version}

Name:           demo
Version:        0.1.0
Release:        1%{?dist}
Summary:        Example GPU kernels for every supported GPU
# Put your project's SPDX expression here, and its texts in each package with %%license.
License:        LicenseRef-not-stated
URL:            https://example.org/demo
Source0:        demo-%{version}.tar.gz
BuildArch:      noarch

BuildRequires:  clang >= 17
BuildRequires:  lld
BuildRequires:  python3dist(kbake)

Requires:       %{name}-gfx90a = %{version}-%{release}
Requires:       %{name}-gfx1100 = %{version}-%{release}

%description
This metapackage requires the precompiled kernels of each GPU.

%package gfx90a
Summary:        Example GPU kernels for gfx90a

%description gfx90a
Kernels compiled ahead of time for the AMD Instinct MI200 series.

%package gfx1100
Summary:        Example GPU kernels for gfx1100

%description gfx1100
Kernels compiled ahead of time for the AMD Radeon RX 7900 series.

%prep
%setup -q

%build
%{bake}

%install
%{bake} install DESTDIR=%{buildroot} PREFIX=%{_prefix} DATADIR=%{_datadir}

%files

%files gfx90a -f build/install/demo-gfx90a.files
%dir %{_datadir}/kbake
%dir %{_datadir}/kbake/demo

%files gfx1100 -f build/install/demo-gfx1100.files
%dir %{_datadir}/kbake
%dir %{_datadir}/kbake/demo

%changelog
* Thu Oct 01 2026 Example maintainers <kernels@example.org> - 0.1.0-1
- Package the example library, one package for each GPU.
