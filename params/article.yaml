description: >-
  The sample-book article's ten models, prompt and token cap. Its 30 photographs are not public, so put your own in
  samplebooks/images under VLMCAP_DATASETS. Needs four API keys and several large GPUs, and providers may have retired
  these models. This profile is checked, but has not been run. Afterwards, vote with vlmcap vote.
steps:
  - name: article-caption
    study: arena
    notebook: 14_arena_collect.ipynb
    parameters:
      # A model that ships its own code runs only once you add ,trust_remote_code=true to it. One that also has an
      # interface of its own is refused: serve it with vLLM, and name it as Molmo is named here.
      models:
        - openai:gpt-4o-2024-08-06,name=GPT-4o
        - gemini:gemini-1.5-pro,name=Gemini
        - anthropic:claude-3-5-sonnet-20241022,name=Claude
        - openai:allenai/Molmo-72B-0924,name=Molmo,base_url=http://127.0.0.1:8000/v1
        - hf:Qwen/Qwen2-VL-72B-Instruct,name=Qwen
        - hf:OpenGVLab/InternVL2-Llama3-76B,name=InternVL
        - hf:nvidia/NVLM-D-72B,name=NVLM
        - hf:lmms-lab/llava-onevision-qwen2-72b-ov,name=Llava
        - hf:rhymes-ai/Aria,name=Aria
        - openai:accounts/fireworks/models/llama-v3p2-90b-vision-instruct,name=Llama,base_url=https://api.fireworks.ai/inference/v1,key_env=FIREWORKS_API_KEY
      prompt: >-
        There are two objects in this image. One is a color checker, and the other is a photographic sample book,
        open to a page containing a photograph. Give a detailed description of the photograph.
      judge: ""
      options: {max_tokens: 1024}
    inputs:
      images: $datasets/samplebooks/images
    out: $runs/article
    outputs: [captions.jsonl]
