"""A forward and a backward step of a Llama of two layers, with the kernels of liger-kernel."""

import liger_kernel.transformers
import torch
import transformers
from first_step import measure

WORDS = 4096


def prepare():
    liger_kernel.transformers.apply_liger_kernel_to_llama()
    sizes = {"hidden_size": 256, "intermediate_size": 704, "num_attention_heads": 4, "num_key_value_heads": 2}
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=WORDS, num_hidden_layers=2, **sizes))
    model, text = model.bfloat16().cuda(), torch.randint(WORDS, (2, 128)).cuda()

    def step():
        (loss := model(text, labels=text).loss).backward()
        return [loss, model.lm_head.weight.grad, model.model.norm.weight.grad]

    return step


measure(prepare)
