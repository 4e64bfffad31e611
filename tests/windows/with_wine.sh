#!/usr/bin/env bash
# Runs a Windows Python under Wine, with this checkout's wheel installed: with_wine.sh -m pytest ...
# Needs Debian 12 and micromamba, and root the first time. What it builds is kept in $WINE_HOME.
# $PYTHON is a Linux Python with vitbench's dependencies. Windows gets the same release of torch.
# With KEEP_WHEEL=1, the wheel and the tests stay as the last call left them.
set -euo pipefail
repository=$(cd "$(dirname "$0")/../.." && pwd)
home=${WINE_HOME:-${XDG_CACHE_HOME:-$HOME/.cache}/vitbench-wine}
drive=$home/prefix/drive_c
work="$drive/my checkout"
linux_python=${PYTHON:-$repository/.venv/bin/python}
windows_python='C:\venv\Scripts\python.exe'

export WINEPREFIX=$home/prefix WINEDEBUG=-all WINEPATH='C:\git\mingw64\bin'
# Microsoft's own C runtime, from conda-forge, in place of Wine's. No debugger opens on a crash.
export WINEDLLOVERRIDES='mscoree,mshtml=;winedbg.exe=d;ucrtbase,msvcp140,vcruntime140,vcruntime140_1,vcomp140=n,b'
export KMP_AFFINITY=disabled  # Intel's OpenMP asks for a map of the cores that Wine does not have
unset PYTHONPATH PYTHONDONTWRITEBYTECODE

# Python under Wine cannot start with its output redirected to a file.
python() { wine "$windows_python" "$@" </dev/null 2>&1 | cat; }

make_windows() {
  if ! dpkg -s wine64 gcc-mingw-w64-x86-64-win32 libz-mingw-w64-dev &>/dev/null; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
      wine wine64 gcc-mingw-w64-x86-64-win32 libz-mingw-w64-dev >/dev/null
  fi
  rm -rf "$WINEPREFIX" "$home/installed"
  mkdir -p "$home"
  wine winecfg -v win10
  # Extensions written in Rust, such as pydantic's, get random bytes from a DLL that this Wine lacks.
  x86_64-w64-mingw32-gcc -shared -x c - -o "$drive/windows/system32/bcryptprimitives.dll" -ladvapi32 <<'END'
unsigned char SystemFunction036(void *buffer, unsigned long size);
__declspec(dllexport) int ProcessPrng(void *buffer, unsigned long long size) {
  return SystemFunction036(buffer, size);
}
END
  micromamba create -q -y --platform win-64 -c conda-forge -p "$drive/python" python=3.11
  wine 'C:\python\python.exe' -m venv 'C:\venv' </dev/null 2>&1 | cat
}

# Debian's source of git, built as Git for Windows is: with drive letters, and CRLF as its native ending.
make_git() (
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  cd "$scratch"
  mkdir -p lists/partial source
  echo 'deb-src [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] http://deb.debian.org/debian bookworm main' > sources.list
  apt=(apt-get -qq -o "Dir::Etc::SourceList=$PWD/sources.list" -o Dir::Etc::SourceParts=-
    -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD")
  chmod 755 .
  "${apt[@]}" update
  "${apt[@]}" source --download-only git 2>/dev/null
  tar -xf git_*.orig.tar.xz -C source --strip-components 1
  # On Linux, the case of a header's name matters.
  sed -i -E 's/<(NTSecAPI|Psapi|tlHelp32)/\L&/' source/wrapper.c source/compat/win32/*.c
  sed -i s/-DDETECT_MSYS_TTY// source/config.mak.uname  # that crashes on a pipe under Wine
  tool=x86_64-w64-mingw32
  make -s -j2 -C source git.exe uname_S=MINGW uname_R=2 uname_M=x86_64 MSYSTEM=MINGW64 \
    CC=$tool-gcc AR=$tool-ar RC="$tool-windres -O coff" CFLAGS='-O0 -w' LDFLAGS=-static \
    NO_OPENSSL=1 NO_CURL=1 NO_EXPAT=1 NO_GETTEXT=1 NO_ICONV=1 USE_LIBPCRE=
  command install -D source/git.exe "$drive/git/mingw64/bin/git.exe"
)

install_wheel() {
  rm -rf "$drive/dist"
  "$linux_python" -m pip wheel --quiet --no-deps --wheel-dir "$drive/dist" "$repository"
  wheel="C:\\dist\\$(basename "$drive"/dist/*.whl)"
  python -m pip install --quiet --no-deps --force-reinstall "$wheel"
  torch=$("$linux_python" -m pip freeze --exclude-editable | grep -E '^torch(vision)?==' | cut -d+ -f1)
  wanted="$torch $(sed '/^\[project.scripts/q' "$repository/pyproject.toml" | sha256sum)"
  if [ "$wanted" != "$(cat "$home/installed" 2>/dev/null)" ]; then
    # shellcheck disable=SC2086
    python -m pip install --quiet --no-compile "${wheel}[timm,hf,openvino,parquet,pytest]" $torch \
      hypothesis jsonschema pytest-xdist torchao
    echo "$wanted" > "$home/installed"
  fi
}

# Without the source, so that only the wheel can be imported.
copy_checkout() {
  rm -rf "$work"
  mkdir "$work"
  git -C "$repository" ls-files -z --cached --others --exclude-standard -- ':!vitbench/*.py' ':!models' |
    tar -C "$repository" -c --null -T - | tar -C "$work" -x
}

[ -e "$drive/venv/Scripts/pip.exe" ] || make_windows
[ -e "$drive/git/mingw64/bin/git.exe" ] || make_git
[ -n "${KEEP_WHEEL:-}" ] || install_wheel
[ -n "${KEEP_WHEEL:-}" ] || copy_checkout
cd "$work"
python "$@"
