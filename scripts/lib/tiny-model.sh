# shellcheck shell=bash
# A small open model, served on loopback by llama.cpp. Needs tools.sh.

tiny_model=SmolLM2-135M-Instruct
tiny_dir=${target:?}/demo

fetch_tiny_model() {
  say "Downloading $tiny_model (270 MB) and converting it under $tiny_dir"
  python3 -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 10))' 2>/dev/null || install_conda python3 python=3.12
  python3 -m venv "$tiny_dir/python"
  "$tiny_dir/python/bin/pip" install --quiet --no-cache-dir 'gguf<1' 'safetensors<1' huggingface_hub >&2 ||
    fail "pip could not install gguf, safetensors and huggingface_hub."
  HF_HOME=$tiny_dir/hub "$tiny_dir/python/bin/python" scripts/lib/fetch_model.py "HuggingFaceTB/$tiny_model" "$tiny_dir/model.gguf" ||
    fail "$tiny_model could not be fetched from huggingface.co. Try again, or set an API key such as ANTHROPIC_API_KEY."
}

# Makes it the native runner's only model. The caller runs stop_tiny_model when it exits.
start_tiny_model() {
  mkdir -p "$tiny_dir/agent"
  if [[ $(uname) == Linux ]]; then need llama-server 'llama.cpp=*=cpu*'; else need llama-server llama.cpp; fi
  [[ -f $tiny_dir/model.gguf ]] || fetch_tiny_model

  local port
  port=$("$tiny_dir/python/bin/python" -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
  llama-server --model "$tiny_dir/model.gguf" --host 127.0.0.1 --port "$port" --jinja --ctx-size 8192 --parallel 1 \
    --temp 0.3 --repeat-penalty 1.1 >"$tiny_dir/server.log" 2>&1 &
  tiny_pid=$!
  until curl -fs --noproxy '*' -o /dev/null "http://127.0.0.1:$port/health"; do
    kill -0 "$tiny_pid" 2>/dev/null || fail "llama-server did not start: $(tail -n 5 "$tiny_dir/server.log")"
    sleep 0.2
  done

  export PI_CODING_AGENT_DIR=$tiny_dir/agent
  cat >"$PI_CODING_AGENT_DIR/models.json" <<JSON
{ "providers": { "local": {
  "baseUrl": "http://127.0.0.1:$port/v1", "api": "openai-completions", "apiKey": "none",
  "models": [{ "id": "$tiny_model", "contextWindow": 8192, "maxTokens": 512 }]
} } }
JSON
}

stop_tiny_model() {
  if [[ ${tiny_pid:-} ]] && kill "$tiny_pid" 2>/dev/null; then wait "$tiny_pid" || true; fi
}
