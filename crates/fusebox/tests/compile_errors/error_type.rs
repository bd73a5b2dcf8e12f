struct ShopError;

#[fusebox::guard(pipeline = pipeline)]
fn stock(pipeline: &fusebox::Pipeline) -> Result<u32, ShopError> {
    Ok(7)
}

fn main() {}
